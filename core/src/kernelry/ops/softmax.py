"""Softmax, its logarithm, and their gradients."""

import functools
from typing import Any

from kernelry.ops.call import SolverName, call
from kernelry.problems import LogSoftmax, LogSoftmaxBackward, Softmax, SoftmaxBackward, Tensor
from kernelry.problems.softmax import AlongAxis


def _pose(kind: type[AlongAxis], device: str, axis: int, **arrays: Tensor) -> AlongAxis:
    first = next(iter(arrays.values()))
    return kind.on(first, device, x=first.shape, axis=axis)


_KINDS = Softmax, LogSoftmax, SoftmaxBackward, LogSoftmaxBackward
_POSES = {kind: functools.partial(_pose, kind) for kind in _KINDS}


def softmax(x: Any, axis: int = -1, *, solver: SolverName = None, out: Any = None) -> Any:
    """exp(x) over its sum along an axis, without overflow. `out` may be x.

    -inf masks a value, and gives 0. A row with NaN or +inf, or with nothing but -inf, is all NaN.
    """
    return call(_POSES[Softmax], {"x": x}, (axis,), solver, out)


def log_softmax(x: Any, axis: int = -1, *, solver: SolverName = None, out: Any = None) -> Any:
    """The logarithm of `softmax`, also where that would round to 0."""
    return call(_POSES[LogSoftmax], {"x": x}, (axis,), solver, out)


def softmax_backward(
    y: Any, dy: Any, axis: int = -1, *, solver: SolverName = None, out: Any = None
) -> Any:
    """The gradient for x, from the result y of `softmax` and the gradient dy for that."""
    return call(_POSES[SoftmaxBackward], {"y": y, "dy": dy}, (axis,), solver, out)


def log_softmax_backward(
    y: Any, dy: Any, axis: int = -1, *, solver: SolverName = None, out: Any = None
) -> Any:
    """The gradient for x, from the result y of `log_softmax` and the gradient dy for that."""
    return call(_POSES[LogSoftmaxBackward], {"y": y, "dy": dy}, (axis,), solver, out)

"""Reductions over any set of axes, and PReLU's gradients, which need one."""

from collections.abc import Sequence
from typing import Any

from kernelry.ops.call import SolverName, call
from kernelry.problems import PreluBackward, Reduce, Tensor


def _pose(
    device: str, kind: str, axes: Any, keepdims: bool, p: float, eps: float, x: Tensor
) -> Reduce:
    return Reduce.on(x, device, x=x.shape, kind=kind, axes=axes, keepdims=keepdims, p=p, eps=eps)


def reduce(
    x: Any,
    kind: str,
    axes: int | Sequence[int] | None = None,
    *,
    keepdims: bool = False,
    p: float = 2,
    eps: float = 0,
    solver: SolverName = None,
    out: Any = None,
) -> Any:
    """The "sum", "mean", "max", "min", "prod" or a norm of x over some axes; by default, all.

    With s the sum of |x|^p, "power_sum" is s + eps and "clamped_power_sum" is max(s, eps); "norm"
    and "clamped_norm" are their p-th roots. A NaN makes its result NaN. As in NumPy, no values have
    the sum 0, the product 1, the mean NaN and no extremes, and `axes=()` reduces no axis.
    """
    return call(_pose, {"x": x}, (kind, axes, keepdims, p, eps), solver, out)


def _pose_prelu(device: str, x: Tensor, slope: Tensor, dy: Tensor) -> PreluBackward:
    return PreluBackward.on(x, device, x=x.shape, slope=slope.shape)


def prelu_backward(
    x: Any, slope: Any, dy: Any, *, solver: SolverName = None, out: Any = None
) -> Any:
    """The gradients (dx, dslope) of `prelu`. `out` is for dx, and may be x or dy."""
    return call(_pose_prelu, {"x": x, "slope": slope, "dy": dy}, (), solver, out)

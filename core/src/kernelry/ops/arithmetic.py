"""Arithmetic between arrays."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from kernelry.errors import ArgumentTypeError
from kernelry.ops.call import SolverName, call
from kernelry.ops.members import NAMES, leading, members
from kernelry.problems import Binary, Prelu, Sum, Tensor
from kernelry.problems.forms import real_number

_NUMBERS = float, int, np.floating, np.integer


def binary(
    a: Any,
    b: Any,
    kind: str,
    *,
    activation: str | None = None,
    solver: SolverName = None,
    out: Any = None,
) -> Any:
    """a and b, broadcast as in NumPy, combined by "add", "sub", "mul", "div", "min" or "max".

    One of them may be a number. NaN wins a minimum or a maximum. `activation` names a function
    that is applied to the result, such as "relu". `out` may be a or b.
    """
    given, number = {"a": a, "b": b}, None
    if type(a) is type(b) is np.ndarray:  # That is much quicker to tell than a number.
        pass
    elif isinstance(b, _NUMBERS):
        if isinstance(a, _NUMBERS):
            raise ArgumentTypeError(f"a={a!r} and b={b!r} are both numbers; make one an array")
        given, number = {"a": a, "b": _as_array("b", b)}, "b"
    elif isinstance(a, _NUMBERS):
        given, number = {"b": b, "a": _as_array("a", a)}, "a"
    return call(_pose_binary, given, (kind, activation, number), solver, out)


def _as_array(name: str, number: Any) -> np.ndarray:
    return np.array(real_number(name, number) if isinstance(number, int) else number, np.float64)


def _pose_binary(
    device: str, kind: str, activation: str | None, number: str | None, a: Tensor, b: Tensor
) -> Binary:
    main = leading([tensor for name, tensor in (("a", a), ("b", b)) if name != number])
    return Binary.on(
        main, device, a=a.shape, b=b.shape, kind=kind, activation=activation, number=number
    )


def sum(arrays: Sequence[Any], *, solver: SolverName = None, out: Any = None) -> Any:
    """The sum of 1 to 64 arrays, broadcast as in NumPy, in one pass. `out` may be one of them.

    To sum along the axes of one array, use `reduce`.
    """
    return call(_pose_sum, members(arrays), (), solver, out, NAMES)


def _pose_sum(device: str, **arrays: Tensor) -> Sum:
    return Sum.on(leading(arrays.values()), device, x=[x.shape for x in arrays.values()])


def prelu(x: Any, slope: Any, *, solver: SolverName = None, out: Any = None) -> Any:
    """x where it is positive, else slope * x. `out` may be x.

    `slope` has one value, or one for each channel, or as many axes as x and is broadcast to it.
    """
    return call(_pose_prelu, {"x": x, "slope": slope}, (), solver, out)


def _pose_prelu(device: str, x: Tensor, slope: Tensor) -> Prelu:
    return Prelu.on(x, device, x=x.shape, slope=slope.shape)

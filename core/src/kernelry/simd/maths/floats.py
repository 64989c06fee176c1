"""What follows from the format of floating-point numbers."""

from typing import Any

import numpy as np

from kernelry.simd.values import Operand, Value, intrinsic, maximum, minimum


def format_of(x: Value) -> Any:
    return np.finfo(x.dtype)


def bias_of(x: Value) -> int:
    """The largest exponent of x's type: 127 or 1023."""
    return format_of(x).maxexp - 1


def bits_of(x: Value) -> Value:
    return x.view(f"int{format_of(x).bits}")


def first_lane(x: Value) -> Value:
    return x.shuffle([0]).reduce(minimum) if x.lanes else x


def clamp(x: Value, low: Operand, high: Operand) -> Value:
    """A NaN in x stays."""
    return minimum(maximum(x, low), high)


def copysign(magnitude: Value, sign: Value) -> Value:
    return intrinsic("copysign", magnitude, sign)


def fused(a: Operand, b: Operand, c: Operand) -> Value:
    """a * b + c with one rounding, even where the target has to call the C library for that."""
    return intrinsic("fma", a, b, c)


def round_to_even(x: Value) -> Value:
    return intrinsic("roundeven", x)


def sqrt(x: Value) -> Value:
    return intrinsic("sqrt", x)

"""The formulas."""

import functools
import operator
from collections.abc import Callable

import numpy as np

from kernelry.runtime.target import Target
from kernelry.simd import KernelFunction, Value, activate, maximum, minimum, select
from kernelry.simd.halves import bfloat16_bits
from kernelry.simd.maps import Walk, map_kernel
from kernelry.simd.maths import clamp, round_to_even

_BINARY: dict[str, Callable[[Value, Value], Value]] = {
    "add": operator.add,
    "sub": operator.sub,
    "mul": operator.mul,
    "div": operator.truediv,
    "min": lambda a, b: select(b != b, b, minimum(a, b)),
    "max": lambda a, b: select(b != b, b, maximum(a, b)),
}


def binary(target: Target, *, kind: str, activation: str | None, walk: Walk) -> KernelFunction:
    return map_kernel(lambda a, b: activate(_BINARY[kind](a, b), activation), walk)


def total(target: Target, *, walk: Walk) -> KernelFunction:
    def add(**members: Value) -> Value:
        names = (f"x{at}" for at in range(len(members)))
        return functools.reduce(operator.add, (members[name] for name in names))

    return map_kernel(add, walk)


def prelu(target: Target, *, walk: Walk) -> KernelFunction:
    return map_kernel(lambda x, slope: select(x > 0, x, slope * x), walk)


def copy(target: Target, *, walk: Walk) -> KernelFunction:
    return map_kernel(lambda x: x, walk)


def convert(target: Target, *, to: str, divide: bool, walk: Walk) -> KernelFunction:
    whole = "int" in to

    def formula(x: Value, **given: Value) -> Value:
        if "source_zero_point" in given:
            x -= given["source_zero_point"]
        if "scale" in given:
            x = x / given["scale"] if divide else x * given["scale"]
        if whole:
            x = round_to_even(select(x != x, 0, x))
        if "zero_point" in given:
            x += given["zero_point"]
        if to == "bfloat16":  # The processor's own conversion may flush subnormals.
            return bfloat16_bits(x)
        return clamp(x, np.iinfo(to).min, np.iinfo(to).max).to("int32") if whole else x

    return map_kernel(formula, walk)

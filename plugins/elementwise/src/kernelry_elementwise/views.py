"""The same memory as a tensor of another shape or type."""

from typing import Any

import attrs

from kernelry.solvers import Buffer

# By an element's bytes. Kernels have lanes of float64 and none of int64; moving changes no bit.
_CARRIERS = {1: "int8", 2: "int16", 4: "int32", 8: "float64"}


def seen(buffer: Buffer, **changes: Any) -> Buffer:
    return attrs.evolve(buffer, tensor=attrs.evolve(buffer.tensor, **changes))


def as_bits(buffer: Buffer) -> Buffer:
    """So that all types of one size share their kernels, and nothing is converted."""
    return seen(buffer, dtype=_CARRIERS[buffer.tensor.itemsize])

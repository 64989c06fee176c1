"""The same memory as a tensor of another shape or type."""

import math
from typing import Any, Self

import attrs

from kernelry.problems import Concat, Shuffle
from kernelry.solvers import Buffer, operands

# By an element's bytes. Kernels have lanes of float64 and none of int64; moving changes no bit.
_CARRIERS = {1: "int8", 2: "int16", 4: "int32", 8: "float64"}


def seen(buffer: Buffer, **changes: Any) -> Buffer:
    return attrs.evolve(buffer, tensor=attrs.evolve(buffer.tensor, **changes))


def as_bits(buffer: Buffer) -> Buffer:
    """So that all types of one size share their kernels, and nothing is converted."""
    return seen(buffer, dtype=_CARRIERS[buffer.tensor.itemsize])


def lanes_dtype(buffer: Buffer) -> str:
    """The type of a kernel that moves these elements' bits."""
    return "float64" if buffer.tensor.itemsize == 8 else "int32"


@attrs.frozen
class Matrices:
    """The bits of dense operands, with a row for each place outside the problem's axis."""

    rows: int
    y: Buffer

    members: list[Buffer]
    """The inputs that are not empty."""

    @classmethod
    def of(cls, problem: Concat | Shuffle) -> Self:
        buffers, order = operands(problem), problem.layout or tuple(range(problem.rank))
        y = as_bits(buffers["y"])
        rows = math.prod(y.tensor.shape[axis] for axis in order[: order.index(problem.axis)])
        return cls(rows, y, [as_bits(buffers[n]) for n, x in problem.inputs.items() if x.size])

    @property
    def widths(self) -> list[int]:
        return [member.tensor.size // self.rows for member in self.members]

    @property
    def slots(self) -> dict[str, Buffer]:
        """The members as arguments. Some come again, so that few kernels serve any number."""
        count = next(count for count in (1, 8, 64) if count >= len(self.members))
        return {f"x{at}": self.members[at % len(self.members)] for at in range(count)}

"""Names for the memory that steps work on. Addresses are filled in when a solution runs."""

import enum
from typing import Any, Self

import attrs
import numpy as np

from kernelry.problems import Problem, Tensor
from kernelry.problems.tensor import numpy_dtype


class Kind(enum.Enum):
    OPERAND = enum.auto()
    PACKED = enum.auto()
    SHARED = enum.auto()
    PRIVATE = enum.auto()
    COUNTERS = enum.auto()
    TABLE = enum.auto()


@attrs.frozen
class Buffer:
    """An array that starts `offset` elements into a piece of memory. Equal names share memory."""

    kind: Kind
    name: str
    tensor: Tensor
    offset: int = 0
    content: bytes = attrs.field(default=b"", repr=False)

    def __add__(self, elements: int) -> Self:
        return attrs.evolve(self, offset=self.offset + elements)

    @property
    def end(self) -> int:
        """The bytes that the named memory must have."""
        return (self.offset + self.tensor.size) * self.tensor.itemsize


def _buffer(kind: Kind, name: str, shape: int | tuple[int, ...], dtype: str) -> Buffer:
    tensor = Tensor.dense(shape if isinstance(shape, tuple) else (shape,), dtype)
    return Buffer(kind, f"{name} ({kind.name.lower()})", tensor)  # No clash with an operand's name.


def operands(problem: Problem) -> dict[str, Buffer]:
    """The caller's arrays, by the names that the problem gives them."""
    return {name: Buffer(Kind.OPERAND, name, tensor) for name, tensor in problem.operands.items()}


def packed(name: str, shape: int | tuple[int, ...], dtype: str = "float32") -> Buffer:
    """What a solution's `prepare` steps make of the constants. A prepared layer keeps it."""
    return _buffer(Kind.PACKED, name, shape, dtype)


def shared(name: str, shape: int | tuple[int, ...], dtype: str = "float32") -> Buffer:
    """Workspace that all steps and threads of one run see. It starts with any content."""
    return _buffer(Kind.SHARED, name, shape, dtype)


def private(name: str, shape: int | tuple[int, ...], dtype: str = "float32") -> Buffer:
    """Workspace of which each thread has its own, for the length of one task."""
    return _buffer(Kind.PRIVATE, name, shape, dtype)


def counters(name: str, count: int = 1) -> Buffer:
    """Shared int64 words that are zero when a run starts: flags and tallies."""
    return _buffer(Kind.COUNTERS, name, count, "int64")


def table(values: Any, dtype: str = "int64") -> Buffer:
    """Read-only numbers that are known while planning, such as offsets."""
    array = np.ascontiguousarray(values, numpy_dtype(dtype))
    return Buffer(Kind.TABLE, "", Tensor.dense(array.shape, dtype), content=array.tobytes())

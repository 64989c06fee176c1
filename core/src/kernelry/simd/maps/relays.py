"""Copies a tile of an input into a buffer, so that its elements follow each other.

Each way stores whole vectors. What they spill beyond a row is overwritten by a later one, or lands
in the buffer's spare room.
"""

from collections.abc import Iterator, Sequence

import attrs

from kernelry.simd.control import Variable, branch, loop
from kernelry.simd.emitter import target
from kernelry.simd.maps.operands import Plane
from kernelry.simd.memory import Pointer, zeros
from kernelry.simd.nests import pick_lanes
from kernelry.simd.transpose import transpose
from kernelry.simd.values import Value, maximum, minimum


def _counts(left: Value) -> Iterator[Value | None]:
    """Stages the loop's body for a whole vector, and for part of one."""
    for whole in branch(left >= target().lanes):
        yield None if whole else left


def _woven(vectors: list[Value]) -> list[Value]:
    """A lane of each in turn. Halving takes fewer shuffles than picking from all at once."""
    count, lanes = len(vectors), target().lanes
    if count > 2 and count % 2 == 0:
        pairs = zip(_woven(vectors[::2]), _woven(vectors[1::2]))
        return [vector for pair in pairs for vector in _woven(list(pair))]
    places = [at % count * lanes + at // count for at in range(count * lanes)]
    return [pick_lanes(vectors, places[at * lanes :][:lanes]) for at in range(count)]


@attrs.frozen(eq=False)
class Relay:
    source: Plane
    rows: Value
    columns: Value
    buffer: Pointer

    def _down(self, row: Value | int, columns: Sequence[Value | int]) -> list[Value]:
        """Vectors that run down these columns, along which the stride must be 1."""
        vectors = [Variable(zeros()) for _ in columns]
        for count in _counts(self.rows - row):
            for vector, column in zip(vectors, columns):
                vector.value = Plane(self.source.at(0, column).start + row, 0, 1).load(count)
        return [vector.value for vector in vectors]

    def copy(self, stride: int | None, left: Value | int = 0) -> None:
        """A vector of each row, from the column `left` on, for any strides."""
        source = self.source if stride is None else attrs.evolve(self.source, along=stride)
        for row in loop(self.rows):
            # Reading on into the next rows is quicker than a mask.
            further = maximum((self.rows - 1 - row) * source.down, 0) if stride == 1 else 0
            for count in [None] if stride == 0 else _counts(self.columns - left + further):
                (self.buffer + row * self.columns + left).store(source.at(row, left).load(count))

    def repeat(self, stride: int | None) -> None:
        """For rows that are all the same. As many of them as a vector has lanes fill vectors."""
        lanes = target().lanes
        first_rows = attrs.evolve(self, rows=minimum(self.rows, lanes))
        for done in loop(0, self.columns, lanes):  # From the right, where the vectors spill.
            first_rows.copy(stride, (self.columns - 1) // lanes * lanes - done)
        for at in loop(lanes * self.columns, self.rows * self.columns, lanes):
            (self.buffer + at).store((self.buffer + (at - lanes * self.columns)).load())

    def weave(self, columns: int) -> None:
        """For so few columns that a square would be mostly empty."""
        for row in loop(0, self.rows, target().lanes):
            (self.buffer + row * columns).store_all(_woven(self._down(row, range(columns))))

    def square(self, row: Value | int, pitch: Value | int) -> None:
        """Transposes the first columns of a vector's worth of rows."""
        columns = [minimum(self.columns - 1, at) for at in range(target().lanes)]
        (self.buffer + row * pitch).store_all(transpose(self._down(row, columns)), pitch)

    def transpose(self, _: None) -> None:
        """For rows that are shorter than a vector."""
        for row in loop(0, self.rows, target().lanes):
            self.square(row, self.columns)

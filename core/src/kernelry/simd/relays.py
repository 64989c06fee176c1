"""Copies a tile of an input into a buffer, so that its columns follow each other.

Each way stores whole vectors. What they spill beyond a row is overwritten by a later one, or lands
in the buffer's spare room.
"""

from collections.abc import Iterator

import attrs

from kernelry.simd.control import Variable, branch, loop
from kernelry.simd.emitter import target
from kernelry.simd.memory import Pointer
from kernelry.simd.nests import load_along, pick_lanes
from kernelry.simd.transpose import transpose
from kernelry.simd.values import Value, minimum


def _counts(left: Value) -> Iterator[Value | None]:
    """Stages the loop's body for a whole vector, and for part of one."""
    for whole in branch(left >= target().lanes):
        yield None if whole else left


@attrs.frozen(eq=False)
class Relay:
    source: Pointer
    row_stride: Value
    column_stride: Value
    rows: Value
    columns: Value
    buffer: Pointer
    pitch: Value

    ahead: Value
    """From this tile to the next."""

    def _load(self, offset: Value, stride: Value | int, count: Value | None) -> Value:
        return load_along(self.source + offset, stride, count).to(self.buffer.dtype)

    def _down(self, row: Value, offsets: list[Value]) -> list[Value]:
        """Vectors that run down the columns at these offsets."""
        vectors = [Variable(self.buffer.load()) for _ in offsets]
        for count in _counts(self.rows - row):
            for vector, offset in zip(vectors, offsets):
                vector.value = self._load(offset + row, 1, count)
        return [vector.value for vector in vectors]

    def copy(self, stride: int | None) -> None:
        """Row by row, for any strides."""
        step = self.column_stride if stride is None else stride
        for row in loop(self.rows):
            for column in loop(0, self.columns, target().lanes):
                for count in [None] if stride == 0 else _counts(self.columns - column):
                    vector = self._load(row * self.row_stride + column * step, step, count)
                    (self.buffer + row * self.pitch + column).store(vector)

    def repeat(self, stride: int | None) -> None:
        """For rows that are all the same. As many of them as a vector has lanes fill vectors."""
        lanes = target().lanes
        attrs.evolve(self, rows=minimum(self.rows, lanes)).copy(stride)
        for at in loop(lanes * self.pitch, self.rows * self.pitch, lanes):
            (self.buffer + at).store((self.buffer + (at - lanes * self.pitch)).load())

    def weave(self, columns: int) -> None:
        """For so few columns that a square would be mostly empty. The row stride is 1."""
        lanes = target().lanes
        places = [at % columns * lanes + at // columns for at in range(columns * lanes)]
        for row in loop(0, self.rows, lanes):
            vectors = self._down(row, [at * self.column_stride for at in range(columns)])
            woven = (pick_lanes(vectors, places[at * lanes :][:lanes]) for at in range(columns))
            (self.buffer + row * columns).store_all(woven)

    def transpose(self, _: None) -> None:
        """Square by square, from the right. The row stride is 1."""
        lanes = target().lanes
        last = (self.columns - 1) // lanes * lanes
        for done in loop(0, self.columns, lanes):
            columns = [minimum(last - done + at, self.columns - 1) for at in range(lanes)]
            offsets = [column * self.column_stride for column in columns]
            for row in loop(0, self.rows, lanes):
                for offset in offsets:  # So many streams are more than the hardware follows.
                    (self.source + self.ahead + offset + row).prefetch(2)
                square = transpose(self._down(row, offsets))
                (self.buffer + row * self.pitch + (last - done)).store_all(square, self.pitch)

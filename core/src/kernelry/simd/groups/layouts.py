"""The ways in which a few rows lie side by side in one wide vector of several registers.

Each row has `width` lanes of it. A place is in the tile's first row, and `step` leads to the next.
Of its rows only the first `present` need exist.
"""

from collections.abc import Iterator
from typing import Any

from kernelry.simd.control import Variable, branch, loop, when
from kernelry.simd.emitter import target
from kernelry.simd.groups.folds import Fold
from kernelry.simd.memory import WIDENED, Mask, Pointer, lanes_below
from kernelry.simd.nests import join
from kernelry.simd.permutes import permute
from kernelry.simd.values import Value, constant, iota, minimum, select, splat


def tile_registers(width: int) -> int:
    """As many as leave room for a formula's other values, and as can be folded into one."""
    return min(target().registers // 8, width if width > 1 else target().lanes)


def tile_rows(width: int) -> int:
    return tile_registers(width) * target().lanes // width


def folded(fold: Fold, wide: Value, lanes: int) -> Value:
    """So many lanes, each of which combines a run of the wide vector's."""
    while (count := wide.ir.type.count) > lanes:
        wide = fold.combine(*(wide.shuffle(range(first, count, 2)) for first in (0, 1)))
    return wide


def _registers_of(wide: Value) -> list[Value]:
    lanes = target().lanes
    return [wide.shuffle(range(at, at + lanes)) for at in range(0, wide.ir.type.count, lanes)]


def _is_aligned(place: Pointer) -> Value:
    return place.address & (target().lanes * place.itemsize - 1) == 0


class Abreast:
    """A register for each row, which moves along it.

    If there are too few rows, the last is repeated. So all loads must come before the stores.
    """

    def __init__(self, length: Value, present: Value) -> None:
        self.width, self.rows = target().lanes, tile_rows(target().lanes)
        self._length, self._present = length, present
        self._numbers = [minimum(row, present - 1) if row else 0 for row in range(self.rows)]

    def stops(self) -> Iterator[tuple[Value, Mask]]:
        """Places along the rows, each with the lanes that lie within a row."""
        whole = self._length & -self.width
        for at in loop(0, whole, self.width):
            yield at, None
        with when(whole < self._length):
            yield whole, lanes_below(self._length - whole)

    def spread(self, values: Pointer) -> Value:
        """A value for each row, in all of the row's lanes."""
        return join([splat(values[row], self.width) for row in self._numbers])

    def load_shared(self, place: Pointer, mask: Mask) -> Value:
        return join([place.load(mask, self.width)] * self.rows)

    def load(self, place: Pointer, step: Value, mask: Mask) -> Value:
        return join([(place + row * step).load(mask, self.width) for row in self._numbers])

    def store(self, place: Pointer, step: Value, wide: Value, mask: Mask) -> None:
        for row, vector in zip(self._numbers, _registers_of(wide)):
            (place + row * step).store(vector, mask)

    def can_stream(self, place: Pointer, step: Value) -> Value:
        return _is_aligned(place) & _is_aligned(place + step)

    def stream(self, place: Pointer, step: Value, wide: Value) -> None:
        for row, vector in zip(self._numbers, _registers_of(wide)):
            (place + row * step).stream(vector)

    def real_rows(self, wide: Value) -> list[Value]:
        """The registers, with zeros for the rows that are not there."""
        first, *others = _registers_of(wide)
        there = (splat(self._present > row, self.width) for row in range(1, self.rows))
        return [first, *(select(real, vector, 0) for real, vector in zip(there, others))]


class Packed:
    """Several whole rows in each register. In memory they follow each other without gaps."""

    def __init__(self, length: Value, present: Value, width: int) -> None:
        lanes, self._length, self._present = target().lanes, length, present
        self.width, self._each = width, lanes // width
        self.rows = tile_rows(width)
        lane = iota("int64" if target().dtype == "float64" else "int32", lanes)
        count = length.to(lane.dtype)
        self._row, self._inside = lane // width, lane % width < count
        # The orders that give each row its full width, and that close the gaps again.
        self._padding = self._row * count + lane % width
        passed = sum((lane >= row * count).to(lane.dtype) for row in range(1, self._each))
        self._packing = lane + passed * (width - count)

    def stops(self) -> Iterator[tuple[int, Mask]]:
        yield 0, self._inside

    def spread(self, values: Pointer) -> Value:
        order = [lane // self.width for lane in range(self.rows * self.width)]
        return values.load(lanes=self.rows).shuffle(order)

    def load_shared(self, place: Pointer, mask: Mask) -> Value:
        return place.load(lanes_below(self._length)).shuffle([*range(self.width)] * self.rows)

    def _pieces(self, place: Pointer) -> Iterator[tuple[Pointer, Value]]:
        for top in range(0, self.rows, self._each):
            count = minimum(self._present - top, self._each) * self._length
            yield place + top * self._length, lanes_below(count)

    def load(self, place: Pointer, step: Value, mask: Mask) -> Value:
        pieces = self._pieces(place)
        return join([permute([at.load(there)], self._padding) for at, there in pieces])

    def store(self, place: Pointer, step: Value, wide: Value, mask: Mask) -> None:
        for (at, there), vector in zip(self._pieces(place), _registers_of(wide)):
            at.store(permute([vector], self._packing), there)

    def real_rows(self, wide: Value) -> list[Value]:
        rows = (self._row + top for top in range(0, self.rows, self._each))
        real = (row < self._present.to(row.dtype) for row in rows)
        return [select(there, vector, 0) for there, vector in zip(real, _registers_of(wide))]


class Interleaved:
    """A lane for each row, where it is the rows that are adjacent, and not their elements."""

    def __init__(self, length: Value, present: Value) -> None:
        self.width, self.rows = 1, tile_rows(1)
        self._length, self._present = length, present

    def stops(self) -> Iterator[tuple[Value, Mask]]:
        return ((at, None) for at in loop(self._length))

    def spread(self, values: Pointer) -> Value:
        return values.load(lanes=self.rows)

    def load_shared(self, place: Pointer, mask: Mask) -> Value:
        return splat(place[0], self.rows)

    def _masks(self) -> Iterator[dict[int, Mask]]:
        """By each register's first row."""
        for whole in branch(self._present >= self.rows):
            tops = range(0, self.rows, target().lanes)
            yield {top: None if whole else lanes_below(self._present - top) for top in tops}

    def load(self, place: Pointer, step: Value, mask: Mask) -> Value:
        wide = Variable(constant(0, WIDENED.get(place.dtype, place.dtype), self.rows))
        for masks in self._masks():
            wide.value = join([(place + top).load(masks[top], target().lanes) for top in masks])
        return wide.value

    def store(self, place: Pointer, step: Value, wide: Value, mask: Mask) -> None:
        for masks in self._masks():
            for top, vector in zip(masks, _registers_of(wide)):
                (place + top).store(vector, masks[top])

    def can_stream(self, place: Pointer, step: Value) -> Value:
        return _is_aligned(place) & (self._present >= self.rows)

    def stream(self, place: Pointer, step: Value, wide: Value) -> None:
        for number, vector in enumerate(_registers_of(wide)):
            (place + number * target().lanes).stream(vector)


def tile_of(length: Value, present: Value, width: int) -> Any:
    if width == 1:
        return Interleaved(length, present)
    return Abreast(length, present) if width == target().lanes else Packed(length, present, width)

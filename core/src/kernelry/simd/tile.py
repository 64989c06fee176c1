"""The one micro-kernel: a tile of a matrix product, held in registers."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any

from kernelry.simd.control import Variable, branch, loop, when
from kernelry.simd.dots import dot
from kernelry.simd.epilogue import finished
from kernelry.simd.memory import Mask, Pointer, lane_masks, zeros
from kernelry.simd.ordering import keep_order
from kernelry.simd.values import Operand, Value, fma, maximum, minimum, splat

Filters = Callable[[int, int, Mask], Callable[[Pointer], Value]]
"""For a tile's row and vector, how to load each lane's value from an array of all filters'."""


class Tile:
    """Sums for `rows` rows of C = A B, each of `vectors` vectors. They start at zero.

    A and B hold numbers, or int32 words of the kind `word`. A's numbers may have a `zero_point`.
    """

    def __init__(
        self, rows: int, vectors: int, word: str | None = None, zero_point: Value | None = None
    ) -> None:
        zero, self._word, self._zero_point = zeros(), word, zero_point
        self._lanes, self._vectors = zero.lanes or 1, vectors
        self.sums = [[Variable(zero) for _ in range(vectors)] for _ in range(rows)]

    def add_product(self, column: Sequence[Pointer], row: Pointer, tail: Mask = None) -> None:
        """Add a column of A times a row of B, whose last vector has the lanes of `tail`."""
        vectors = row.load_all(self._vectors - 1)
        vectors.append((row + len(vectors) * row.lanes).load(tail))
        for number, (at, sums) in enumerate(zip(column, self.sums)):
            if number and number % 2 == 0:
                keep_order()
            factor = splat(at[0]) if self._zero_point is None else splat(at[0]) - self._zero_point
            for vector, total in zip(vectors, sums):
                if self._word:
                    total.value = dot(self._word, total.value, factor, vector)
                else:
                    total.value = fma(factor, vector, total.value)

    def add_products(
        self,
        rows: Sequence[Pointer],
        panel: Pointer,
        depth: Operand,
        ahead: Callable[[Value], None] | None = None,
        pitch: Value | None = None,
        offsets: Pointer | None = None,
        stride: Value | int = 1,
        tail: Mask = None,
    ) -> None:
        """Add rows of A times a panel of B, whose `depth` rows are packed or `pitch` apart.

        The values in a row of A are `stride` apart, or at `offsets` from its start.
        `ahead(k)` may prefetch: between the multiplications, that costs nothing.
        """
        step = self._vectors * self._lanes if pitch is None else pitch
        for k in loop(depth):
            if ahead:  # First: were it last, LLVM would gather all loads before it, and spill.
                ahead(k)
            column = [row + (k * stride if offsets is None else offsets[k]) for row in rows]
            self.add_product(column, panel + k * step, tail)

    def expect(self, rows: Sequence[Pointer]) -> None:
        """Prefetch the tile's place in C, which then arrives while the sums are made."""
        for row in rows:
            for at in range(0, self._vectors * self._lanes, row.line):
                (row + at).prefetch()

    def accumulate(self, rows: Sequence[Pointer], step: int, first: Value) -> None:
        """Add the whole tile to scratch rows, whose vectors are `step` apart, or be the `first`."""
        cells = [
            (row + j * step, total)
            for row, sums in zip(rows, self.sums)
            for j, total in enumerate(sums)
        ]
        with when(~first):
            for at, total in cells:
                total.value += at.load()
        for at, total in cells:
            at.store(total.value)

    def finish(
        self,
        a: Any,
        rows: Sequence[Pointer],
        columns: Value,
        filters: Filters,
        activation: str | None,
        first: Value | bool = True,
        last: Value | bool = True,
        partials: Sequence[Pointer] | None = None,
    ) -> None:
        """Write the tile's first `columns` to rows of `a.y`, with `a.bias` and the epilogue.

        A long sum comes in blocks, from a `first` to a `last`. In between it waits in the rows, or
        in `partials` if y's type is too narrow. Adding each block as a whole keeps rounding low.
        """
        cells = [
            (i, j, row + j * self._lanes, waiting + j * self._lanes, total)
            for i, (row, waiting, sums) in enumerate(zip(rows, partials or rows, self.sums))
            for j, total in enumerate(sums)
        ]
        for masks in lane_masks(columns, self._vectors):
            for fresh in branch(first):
                for i, j, _, waiting, total in cells:
                    mask = masks[j]
                    total.value += filters(i, j, mask)(a.bias) if fresh else waiting.load(mask)
            for done in branch(last):
                results = [
                    finished(a, total.value, at, masks[j], activation, filters(i, j, masks[j]))
                    if done
                    else total.value
                    for i, j, at, _, total in cells
                ]
                # Only now, since a row may be given twice.
                for (_, j, at, waiting, _), result in zip(cells, results):
                    (at if done else waiting).store(result, masks[j])


def column_filters(first: Value) -> Filters:
    """Each column of the tile is a filter, from that one on."""
    return lambda _, vector, mask: lambda array: (array + first + vector * array.lanes).load(mask)


def row_filters(first: Value, rows: Sequence[Value]) -> Filters:
    return lambda row, _, __: lambda array: splat(array[first + rows[row]])


def place_of_tile(count: Value, size: int, tile: Value) -> tuple[Value, Value]:
    """Where a tile starts, and whether it has the full size or one less.

    Tiles of two sizes cover nearly every count exactly, with no more tiles than one size needs.
    """
    full = maximum(count - (count + size - 1) // size * (size - 1), 0)
    return tile * (size - 1) + minimum(tile, full), tile < full


def row_tiles(count: Value, height: int) -> Iterator[list[Value]]:
    """`for rows in row_tiles(...)`: each tile's row numbers. In a few rows, the last may repeat."""
    for tile in loop((count + height - 1) // height):
        first, tall = place_of_tile(count, height, tile)
        for is_tall in branch(height == 1 or tall):
            if is_tall:
                yield [first + at for at in range(height)]
            else:
                yield [minimum(first + at, count - 1) for at in range(height - 1)]

"""The one micro-kernel: a tile of a matrix product, held in registers."""

from collections.abc import Callable, Iterator, Sequence

from kernelry.simd.activations import activate
from kernelry.simd.control import Variable, branch, loop, when
from kernelry.simd.memory import Mask, Pointer, lane_masks, zeros
from kernelry.simd.prefetch import LINE
from kernelry.simd.values import Operand, Value, fma, maximum, minimum, splat

Bias = Callable[[int, int, Mask], Value]
"""The bias of a tile's row and vector."""


class Tile:
    """Sums for `rows` rows of C = A B, each of `vectors` vectors. They start at zero."""

    def __init__(self, rows: int, vectors: int) -> None:
        zero = zeros()
        self._lanes, self._vectors = zero.lanes or 1, vectors
        self.sums = [[Variable(zero) for _ in range(vectors)] for _ in range(rows)]

    def add_product(self, column: Sequence[Pointer], row: Pointer) -> None:
        """Add a column of A times a row of B."""
        vectors = row.load_all(self._vectors)
        for at, sums in zip(column, self.sums):
            factor = splat(at[0])
            for vector, total in zip(vectors, sums):
                total.value = fma(factor, vector, total.value)

    def add_products(
        self,
        rows: Sequence[Pointer],
        panel: Pointer,
        depth: Operand,
        ahead: Callable[[Value], None] | None = None,
        pitch: Value | None = None,
        offsets: Pointer | None = None,
    ) -> None:
        """Add rows of A times a panel of B, whose `depth` rows are packed or `pitch` apart.

        The values in a row of A are contiguous, or at `offsets` from its start.
        `ahead(k)` may prefetch: between the multiplications, that costs nothing.
        """
        step = self._vectors * self._lanes if pitch is None else pitch
        for k in loop(depth):
            if ahead:  # First: were it last, LLVM would gather all loads before it, and spill.
                ahead(k)
            self.add_product(
                [row + (k if offsets is None else offsets[k]) for row in rows], panel + k * step
            )

    def expect(self, rows: Sequence[Pointer]) -> None:
        """Prefetch the tile's place in C, which then arrives while the sums are made."""
        for row in rows:
            for at in range(0, self._vectors * self._lanes, LINE):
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
        rows: Sequence[Pointer],
        columns: Value,
        bias: Bias,
        activation: str | None,
        first: Value | bool = True,
        last: Value | bool = True,
    ) -> None:
        """Write the tile's first `columns` columns, with the epilogue applied.

        A long sum comes in blocks: the `first` gets the bias, the others what is in C already, and
        the `last` the activation. Adding each block as a whole also keeps the rounding error low.
        """
        cells = [
            (i, j, row + j * self._lanes, total)
            for i, (row, sums) in enumerate(zip(rows, self.sums))
            for j, total in enumerate(sums)
        ]
        for masks in lane_masks(columns, self._vectors):
            for fresh in branch(first):
                for i, j, at, total in cells:
                    total.value += bias(i, j, masks[j]) if fresh else at.load(masks[j])
            if activation:
                with when(last):
                    for *_, total in cells:
                        total.value = activate(total.value, activation)
            for _, j, at, total in cells:  # Only now, since a row may be given twice.
                at.store(total.value, masks[j])


def column_bias(bias: Pointer) -> Bias:
    return lambda _, vector, mask: (bias + vector * bias.lanes).load(mask)


def row_bias(bias: Pointer, rows: Sequence[Value]) -> Bias:
    return lambda row, _, __: splat(bias[rows[row]])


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

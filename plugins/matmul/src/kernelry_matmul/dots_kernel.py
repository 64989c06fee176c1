"""Multiplies rows by columns with the vectors along the sum."""

from typing import Any

from kernelry.runtime.target import Target
from kernelry.simd import KernelFunction, Pointer, Tile, Value, fma, loop, minimum, row_tiles
from kernelry.simd.dots import dot
from kernelry.simd.memory import Mask, lanes_below
from kernelry_matmul.blocks_kernel import product_kernel
from kernelry_matmul.pieces_kernel import Block, Method, Strip, columns_of, merge, turns_of
from kernelry_matmul.views_kernel import copy_matrix, dense, view

_FETCHED = 2  # of the next columns, by each tile of several rows: the memory would idle otherwise


def _totals(vectors: list[Value]) -> Value:
    """The sum of each vector's lanes, side by side. There are 2^n, and no more than lanes."""
    count = len(vectors)
    while len(vectors) > 1 or vectors[0].lanes != count:
        lanes = (vectors[0].lanes or 1) * min(len(vectors), 2)
        evens, odds = range(0, lanes, 2), range(1, lanes, 2)
        pairs = zip(vectors[::2], vectors[1::2] or vectors)
        vectors = [x.shuffle(evens, y) + x.shuffle(odds, y) for x, y in pairs]
    return vectors[0]


def _copy_block(a: Any, block: Block, packed: Pointer) -> None:
    source = view(a, "right", block.right).transposed
    copy_matrix(packed, a.strip_pitch, source, columns_of(a, block.panel, block.stop), block.depth)


def dots_kernel(
    target: Target, *, height: int, width: int, word: str | None, **options: Any
) -> KernelFunction:
    step = target.lanes * (2 if word else 1)
    turns = turns_of(height * width)

    def load(at: Pointer, mask: Mask) -> Value:
        return at.view("int16").load(mask).view("int32") if word else at.load(mask)

    def add(tile: Tile, lefts: list[Pointer], rights: list[Pointer], k: Value, mask: Mask) -> None:
        factors = [load(left + k, mask) for left in lefts]
        for at, right in enumerate(rights):
            vector = load(right + k, mask)
            for factor, sums in zip(factors, tile.sums):
                total = sums[at].value
                sums[at].value = (
                    dot(word, total, factor, vector) if word else fma(factor, vector, total)
                )

    def products(
        lefts: list[Pointer], rights: list[Pointer], depth: Value, ahead: list[Pointer]
    ) -> list[Value]:
        """For each of the left rows, a vector of its products with the right ones."""
        tiles, whole = [Tile(len(lefts), width) for _ in range(turns)], depth & -turns * step
        for k in loop(0, whole, turns * step):
            for pointer in ahead:
                (pointer + k).prefetch(2)
            for turn, tile in enumerate(tiles):
                add(tile, lefts, rights, k + turn * step, None)
        for k in loop(whole, depth, step):
            add(tiles[0], lefts, rights, k, lanes_below(depth - k, step))
        merge(tiles[0], tiles[1:])
        return [_totals([total.value for total in row]) for row in tiles[0].sums]

    def multiply(a: Any, block: Block, strip: Strip) -> None:
        columns, right = columns_of(a, block.panel, block.stop), view(a, "right", block.right)
        right = dense(a.packed, a.strip_pitch) if "packed" in a else right.transposed
        for column in loop(0, columns, width):
            rights = [right.at(minimum(column + at, columns - 1), 0).start for at in range(width)]
            mask = lanes_below(columns - column, width)
            for rows in row_tiles(strip.rows, height):
                turn = (rows[0] // height * _FETCHED + at for at in range(_FETCHED * (height > 1)))
                ahead = [right.at(column + width + at % width, 0).start for at in turn]
                lefts = [strip.left.at(row, 0).start for row in rows]
                totals = [
                    total + strip.start.at(row, column).start.load(mask)
                    for row, total in zip(rows, products(lefts, rights, block.depth, ahead))
                ]
                for row, total in zip(rows, totals):  # Only now, since a row may be given twice.
                    (strip.sums.at(row, 0).start + column).store(total, mask)

    return product_kernel(Method(multiply, _copy_block), **options)

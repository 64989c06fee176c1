"""Multiplies rows by columns with the vectors along the sum."""

import functools
from typing import Any

from kernelry.runtime.target import Target
from kernelry.simd import (
    KernelFunction,
    Tile,
    Value,
    fma,
    loop,
    minimum,
    row_tiles,
)
from kernelry.simd.memory import Mask, lanes_below
from kernelry_matmul.blocks_kernel import Block, Method, Strip, columns_of, product_kernel
from kernelry_matmul.views_kernel import copy_matrix, dense, view

_SUMS_IN_FLIGHT = 4


def _totals(vectors: list[Value]) -> Value:
    """The sum of each vector's lanes, side by side. There are 2^n, and no more than lanes."""
    count = len(vectors)
    while len(vectors) > 1 or (vectors[0].lanes or 1) > count:
        halves = vectors[::2], vectors[1::2] or vectors
        lanes = (vectors[0].lanes or 1) * min(len(vectors), 2)
        evens, odds = range(0, lanes, 2), range(1, lanes, 2)
        vectors = [x.shuffle(evens, y) + x.shuffle(odds, y) for x, y in zip(*halves)]
    return vectors[0]


def _copy_right(a: Any, block: Block) -> None:
    source = view(a, "right", block.right).transposed
    copy_matrix(
        a.packed, a.strip_pitch, source, columns_of(a, block.panel, block.stop), block.depth
    )


def _multiply(a: Any, block: Block, strip: Strip, *, height: int, width: int) -> None:
    lanes, columns = strip.sums.lanes, columns_of(a, block.panel, block.stop)
    right = (
        dense(a.packed, a.strip_pitch)
        if "packed" in a
        else view(a, "right", block.right).transposed
    )
    turns = max(_SUMS_IN_FLIGHT // (height * width), 1)
    whole = block.depth & -turns * lanes
    for column in loop(0, columns, width):
        rights = [right.at(minimum(column + at, columns - 1), 0).start for at in range(width)]
        for rows in row_tiles(strip.rows, height):
            lefts = [strip.left + row * strip.left_pitch for row in rows]
            tiles = [Tile(len(rows), width) for _ in range(turns)]

            def add(tile: Tile, k: Value, mask: Mask) -> None:
                factors = [(left + k).load(mask) for left in lefts]
                for at, pointer in enumerate(rights):
                    vector = (pointer + k).load(mask)
                    for factor, sums in zip(factors, tile.sums):
                        sums[at].value = fma(factor, vector, sums[at].value)

            for k in loop(0, whole, turns * lanes):
                for turn, tile in enumerate(tiles):
                    add(tile, k + turn * lanes, None)
            for k in loop(whole, block.depth, lanes):
                add(tiles[0], k, lanes_below(block.depth - k))
            mask, results = lanes_below(columns - column, width), []
            for at, row in enumerate(rows):
                each = zip(*(tile.sums[at] for tile in tiles))
                sums = [sum((s.value for s in others), first.value) for first, *others in each]
                results.append(_totals(sums) + strip.start_of(row, column).load(mask))
            for row, result in zip(rows, results):  # Only now, since a row may be given twice.
                strip.sums_of(row, column).store(result, mask)


def dots_kernel(target: Target, *, height: int, width: int, **options: Any) -> KernelFunction:
    multiply = functools.partial(_multiply, height=height, width=width)
    return product_kernel(Method(multiply, _copy_right), **options)

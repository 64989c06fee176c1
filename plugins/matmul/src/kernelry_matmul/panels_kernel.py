"""Multiplies strips by panels of the right side, on the shared micro-kernels."""

from typing import Any

from kernelry.runtime.target import Target
from kernelry.simd import KernelFunction, Pointer, Tile, Value, branch, loop, row_tiles, when
from kernelry.simd.forecast import Forecast
from kernelry.simd.matrices import streaming_masks
from kernelry.simd.matrix import HARDWARE, SIDE, MatrixTile, MatrixUnit
from kernelry.simd.memory import Mask, lanes_below
from kernelry_matmul.blocks_kernel import product_kernel
from kernelry_matmul.packing_kernel import copy_padded_strip, packer
from kernelry_matmul.pieces_kernel import (
    Block,
    Method,
    Strip,
    column_of,
    copy_strip,
    merge,
    packed_panel,
    padded_depth,
    turns_of,
)

_PANELS_AHEAD = 2
_WORTH_EXPECTING = 32  # products; a shorter sum is over before a prefetch arrives


def _places(strip: Strip, rows: list[Value], column: Value) -> list[Pointer]:
    return [strip.sums.at(row, 0).start + column for row in rows]


def _settle(tile: Tile, strip: Strip, rows: list[Value], column: Value, columns: Value) -> None:
    """Store the sums plus their starts. Only the last vector of each row can be partial."""
    starts = [strip.start.at(row, column).start for row in rows]
    places, last = _places(strip, rows, column), len(tile.sums[0]) - 1

    def move(vector: int, mask: Mask) -> None:
        at = vector * places[0].lanes
        totals = [s[vector].value + (start + at).load(mask) for s, start in zip(tile.sums, starts)]
        for place, total in zip(places, totals):  # Only now, since a row may be given twice.
            (place + at).store(total, mask)

    for vector in range(last):
        move(vector, None)
    for (mask,) in streaming_masks(columns - last * places[0].lanes, 1, places[0].lanes):
        move(last, mask)


def _panel(a: Any, block: Block, panel: Value) -> Pointer:
    return packed_panel(a, block, a.packed if "packed" in a else block.right, panel)


def packed_kernel(
    target: Target, *, height: int, vectors: int, word: str | None, **options: Any
) -> KernelFunction:
    """Some rows of the left side stay in the first level of cache while all panels pass by."""

    def as_words(pointer: Pointer) -> Pointer:
        return pointer.view("int32") if word else pointer

    def multiply(a: Any, block: Block, strip: Strip) -> None:
        first, steps = column_of(a, block.panel), padded_depth(a, block.depth) // (2 if word else 1)
        for rows in row_tiles(strip.rows, height):
            lefts = [as_words(strip.left.at(row, 0).start) for row in rows]
            for panel in loop(block.panel, block.stop):
                column, ahead = column_of(a, panel) - first, Forecast(a).ahead(steps)
                for wide in branch(vectors == 1 or panel < a.wide):
                    tile = Tile(len(rows), vectors - (not wide), word)
                    with when(steps >= _WORTH_EXPECTING):
                        tile.expect(_places(strip, rows, column))
                    tile.add_products(lefts, as_words(_panel(a, block, panel)), steps, ahead)
                    _settle(tile, strip, rows, column, a.columns - first - column)

    method = Method(
        multiply, packer(vectors, bool(word)), copy_padded_strip if word else copy_strip
    )
    return product_kernel(method, **options)


def in_place_kernel(
    target: Target, *, height: int, vectors: int, ragged: bool, **options: Any
) -> KernelFunction:
    """Reads the right side where it is. If it is `ragged`, its rows end within a vector."""
    # A lower or narrower tile has no time to spare for it, and keeps the memory busy anyway.
    prefetches = height > 2 and vectors > 2
    turns = turns_of(vectors) if height <= 2 else 1

    def multiply(a: Any, block: Block, strip: Strip) -> None:
        first, pitch, stride = column_of(a, block.panel), a.right_steps[0], strip.left.across
        for panel in loop(block.panel, block.stop):
            column = column_of(a, panel) - first
            right, columns = block.right + column, a.columns - first - column
            for rows in row_tiles(strip.rows, height):
                lefts = [strip.left.at(row, 0).start for row in rows]
                for wide in branch(vectors == 1 or panel < a.wide):
                    width = vectors - (not wide)

                    def ahead(k: Value) -> None:
                        for at in range(width * prefetches):
                            later = (_PANELS_AHEAD * width + at) * right.lanes
                            (right + k * pitch + later).prefetch()

                    tile, *others = tiles = [Tile(len(rows), width) for _ in range(turns)]
                    tail = lanes_below(columns - (width - 1) * right.lanes) if ragged else None
                    rest = block.depth % turns if others else block.depth
                    tile.add_products(lefts, right, rest, ahead, pitch, stride=stride, tail=tail)
                    for k in loop(rest, block.depth, turns) if others else ():
                        for turn, each in enumerate(tiles):
                            factors = [left + (k + turn) * stride for left in lefts]
                            each.add_product(factors, right + (k + turn) * pitch, tail)
                    merge(tile, others)
                    _settle(tile, strip, rows, column, columns)

    return product_kernel(Method(multiply), **options)


def matrix_kernel(target: Target, *, unit: MatrixUnit = HARDWARE, **options: Any) -> KernelFunction:
    """Tiles overhang the strip and the last panel, where both the copies and the sums have room."""
    side = 2 * SIDE

    def multiply(a: Any, block: Block, strip: Strip) -> None:
        steps = padded_depth(a, block.depth) // 2
        with unit.claimed():
            for panel in loop(block.panel, block.stop):
                column, right = (panel - block.panel) * side, _panel(a, block, panel).view("int32")
                for row in loop(0, strip.rows, side):
                    left = strip.left.at(row, 0).start.view("int32")
                    tile = MatrixTile(unit, "bfloat16", 2, 2)
                    tile.load(strip.start.at(row, column).start, strip.start.down)
                    tile.add_products(left, strip.left.down // 2, right, side, steps)
                    tile.store(strip.sums.at(row, column).start, strip.sums.down)

    method = Method(multiply, packer(side // target.lanes, True), copy_padded_strip)
    return product_kernel(method, **options)

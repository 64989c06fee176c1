"""Multiplies strips by panels of the right side, on the shared micro-kernel."""

import functools
from typing import Any

from kernelry.runtime.target import Target
from kernelry.simd import (
    KernelFunction,
    Pointer,
    Tile,
    Value,
    branch,
    loop,
    minimum,
    row_tiles,
    select,
    staged,
    when,
)
from kernelry.simd.forecast import Forecast
from kernelry.simd.matrices import streaming_masks
from kernelry.simd.memory import Mask, lanes_below
from kernelry.simd.nests import offsets
from kernelry_matmul.blocks_kernel import (
    Block,
    Method,
    Strip,
    column_of,
    columns_of,
    packed_block,
    padded_depth,
    product_kernel,
)
from kernelry_matmul.views_kernel import copy_matrix, view, views

_ROWS_AT_ONCE = 8
_WORTH_EXPECTING = 32


def pack(a: Any, block: Block, packed: Pointer) -> None:
    """Copy a block's panels, one after another."""
    right, first = view(a, "right", block.right), column_of(a, block.panel)
    # Memory is read along its lines: a few rows of all panels, or else all of a panel's columns.
    step = select(right.across == 1, _ROWS_AT_ONCE, block.depth)
    for k in loop(0, block.depth, step):
        for panel in loop(block.panel, block.stop):
            column, end = column_of(a, panel), column_of(a, panel + 1)
            copy = packed + (column - first) * padded_depth(a, block.depth) + k * (end - column)
            rows, columns = minimum(block.depth - k, step), columns_of(a, panel, panel + 1)
            copy_matrix(copy, end - column, right.at(k, column - first), rows, columns)


def pack_kernel(target: Target) -> KernelFunction:
    """Packs a constant right side. A task is one panel of a block of the sum."""

    @staged
    def pack_panel(a: Any, task: Value) -> None:
        rest, panel = divmod(task, a.panels)
        matrix, number = divmod(rest, (a.depth - 1) // a.block_depth + 1)
        m = views(a, ("right", "y"), offsets(a.batch, 2, matrix))
        k, column = number * a.block_depth, column_of(a, panel)
        block = Block(
            m["right"].at(k, column).start, panel, panel + 1, minimum(a.depth - k, a.block_depth)
        )
        pack(a, block, packed_block(a, m["y"], k, column, block.depth))

    return lambda a, task, thread: pack_panel(a, task)


def _settle(tile: Tile, strip: Strip, rows: list[Value], column: Value, columns: Value) -> None:
    """Store the sums plus their starts. Only the last vector of each row can be partial."""
    lanes, last = strip.sums.lanes, len(tile.sums[0]) - 1
    starts = [strip.start_of(row, column) for row in rows]
    places = [strip.sums_of(row, column) for row in rows]

    def move(vector: int, mask: Mask) -> None:
        at = vector * lanes
        totals = [s[vector].value + (start + at).load(mask) for s, start in zip(tile.sums, starts)]
        for place, total in zip(places, totals):  # Only now, since a row may be given twice.
            (place + at).store(total, mask)

    for vector in range(last):
        move(vector, None)
    for (mask,) in streaming_masks(columns - last * lanes, 1, lanes):
        move(last, mask)


def _multiply_packed(a: Any, block: Block, strip: Strip, *, height: int, vectors: int) -> None:
    """Some rows stay in the first level of cache while all panels pass by."""
    first, depth = column_of(a, block.panel), padded_depth(a, block.depth)
    panels = a.packed if "packed" in a else block.right
    for rows in row_tiles(strip.rows, height):
        lefts = [strip.left + row * strip.left_pitch for row in rows]
        for panel in loop(block.panel, block.stop):
            column, ahead = column_of(a, panel) - first, Forecast(a).ahead(depth)
            for wide in branch(vectors == 1 or panel < a.wide):
                tile = Tile(len(rows), vectors - (not wide))
                with when(depth >= _WORTH_EXPECTING):
                    tile.expect([strip.sums_of(row, column) for row in rows])
                tile.add_products(lefts, panels + column * depth, depth, ahead)
                _settle(tile, strip, rows, column, a.columns - first - column)


def panels_kernel(target: Target, *, height: int, vectors: int, **options: Any) -> KernelFunction:
    multiply = functools.partial(_multiply_packed, height=height, vectors=vectors)
    return product_kernel(Method(multiply, lambda a, block: pack(a, block, a.packed)), **options)


def in_place_kernel(
    target: Target, *, height: int, vectors: int, ragged: bool, **options: Any
) -> KernelFunction:
    """Reads the right side where it is. If it is `ragged`, its rows end within a vector."""

    def multiply(a: Any, block: Block, strip: Strip) -> None:
        first, pitch = column_of(a, block.panel), a.right_steps[0]
        for panel in loop(block.panel, block.stop):
            column = column_of(a, panel) - first
            right, columns = block.right + column, a.columns - first - column
            for rows in row_tiles(strip.rows, height):
                lefts = [strip.left + row * strip.left_pitch for row in rows]
                for wide in branch(vectors == 1 or panel < a.wide):
                    width = vectors - (not wide)
                    tail = lanes_below(columns - (width - 1) * target.lanes) if ragged else None
                    tile = Tile(len(rows), width)
                    tile.add_products(lefts, right, block.depth, pitch=pitch, tail=tail)
                    _settle(tile, strip, rows, column, columns)

    return product_kernel(Method(multiply), **options)

"""Multiplies dy by panels of x's windows. The rows are filters, and the columns as dw has them."""

import functools
from collections.abc import Callable
from typing import Any

from kernelry.runtime.target import Target
from kernelry.simd import (
    KernelFunction,
    Pointer,
    Tile,
    Value,
    constant,
    lane_masks,
    outlined,
    row_tiles,
    staged,
    when,
)
from kernelry.simd.forecast import Forecast, errands
from kernelry.simd.images import Images
from kernelry.simd.weight_gradient import Block, pack_or_defer, pieces

Pack = Callable[[Any, Value, Value, Value, Value, Value], None]
"""Given a group, some pixels and some columns: fills `a.panel`, or forecasts what that reads."""

Loops = Callable[..., KernelFunction]
"""Makes a kernel of the target, two `Pack`s and the tile's options."""


def x_from(a: Any, group: Value, channel: Value | int = 0) -> Images:
    return Images(a.x, a.x_steps, group * a.channels + channel)


def settle(
    tile: Tile,
    kept: list[Pointer],
    targets: list[Pointer],
    columns: Value,
    first: Value,
    last: Value,
) -> None:
    """Add a tile to the sums that are `kept`, and write the `last` to the targets."""
    lanes = kept[0].lanes
    with when(~(first & last)):
        tile.accumulate(kept, lanes, first)
    with when(last):
        for masks in lane_masks(columns, len(tile.sums[0])):
            for row, sums in zip(targets, tile.sums):
                for j, total in enumerate(sums):
                    (row + j * lanes).store(total.value, masks[j])


def float_loops(
    target: Target, pack: Pack | None, foresee: Pack, *, height: int, vectors: int
) -> KernelFunction:
    """Without `pack`, the columns are the channels of x. dy is read from `a.copy`, if any."""
    width = vectors * target.lanes

    def multiply(
        a: Any, dy: Pointer, x: Pointer, waiting: Pointer, dw: Pointer, *sizes: Value
    ) -> None:
        rows, count, columns, first, last, unpacked = sizes
        for some in row_tiles(rows, height):
            tile, targets = Tile(len(some), vectors), [dw + at * a.columns for at in some]
            with when(last):
                tile.expect(targets)
            starts = [dy + at * (a.copy_steps if "copy" in a else a.dy_steps)[1] for at in some]
            packing = False if pack else unpacked & (some[0] == 0)
            for ahead in errands(a, count, packing, x, a.x_steps[2], vectors):
                tile.add_products(starts, a.panel, count, ahead, offsets=a.offsets)
            settle(tile, [waiting + at * width for at in some], targets, columns, first, last)

    @staged
    def add_block(a: Any, task: Value) -> None:
        block = Block(a, task)
        first_filter = block.group * a.filters + block.row
        dy, foresee_x = (
            Images(a.dy, a.dy_steps, first_filter),
            functools.partial(foresee, a, block.group),
        )

        left = Images(a.copy, a.copy_steps) if "copy" in a else dy

        def foresee_dy(first: Value, count: Value) -> None:
            dy.foresee(Forecast(a), first, count, block.rows)

        for piece in pieces(a, block, width, foresee_dy, foresee_x, height):
            with when(piece.panel == 0):
                if left is not dy:
                    dy.copy_to(left, piece.pixel, piece.pixels, block.rows)
                left.list_offsets(
                    a.offsets, piece.pixel if left is dy else constant(0), piece.pixels
                )
            x, unpacked = x_from(a, block.group, piece.column), constant(False)
            if pack:
                outlined(
                    pack, a, block.group, piece.pixel, piece.pixels, piece.column, piece.columns
                )
            else:
                unpacked = pack_or_defer(a, x, piece, True, vectors)
            source = x.start + piece.pixel * x.pixel_step
            waiting = a.waiting + piece.panel * block.rows * width
            dw = block.part + first_filter * a.columns + piece.column
            sizes = block.rows, piece.pixels, piece.columns, piece.first, piece.last, unpacked
            outlined(multiply, a, left.start, source, waiting, dw, *sizes)

    return lambda a, task, thread: add_block(a, task)


def pointwise_kernel(target: Target, **tile: int) -> KernelFunction:
    def foresee(a: Any, group: Value, first: Value, count: Value, c: Value, columns: Value) -> None:
        x_from(a, group, c).foresee(Forecast(a), first, count, columns)

    return float_loops(target, None, foresee, **tile)

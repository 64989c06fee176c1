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
    branch,
    lane_masks,
    loop,
    maximum,
    minimum,
    outlined,
    row_tiles,
    select,
    staged,
    when,
)
from kernelry.simd.forecast import Forecast
from kernelry.simd.images import Images
from kernelry.simd.matrices import pack_columns
from kernelry.simd.memory import lanes_below
from kernelry.simd.weight_gradient import Block, foresee_windows, pieces, sum_pixels
from kernelry.simd.windows import PaddedRun, input_position, input_row, lanes_within, runs

Pack = Callable[[Any, Value, Value, Value, Value, Value], None]
"""Given a group, some pixels and some columns: fills `a.panel`, or forecasts what that reads."""


def _kernel(target: Target, pack: Pack, foresee: Pack, height: int, vectors: int) -> KernelFunction:
    lanes, width = target.lanes, vectors * target.lanes

    def multiply(
        a: Any,
        dy: Pointer,
        waiting: Pointer,
        dw: Pointer,
        rows: Value,
        count: Value,
        columns: Value,
        first: Value,
        last: Value,
    ) -> None:
        for some in row_tiles(rows, height):
            tile = Tile(len(some), vectors)
            kept, targets = (
                [p + at * n for at in some] for p, n in ((waiting, width), (dw, a.columns))
            )
            with when(last):
                tile.expect(targets)
            sum_pixels(a, tile, [dy + at * a.dy_steps[1] for at in some], count)
            with when(~(first & last)):
                tile.accumulate(kept, lanes, first)
            with when(last):
                for masks in lane_masks(columns, vectors):
                    for row, sums in zip(targets, tile.sums):
                        for j, total in enumerate(sums):
                            (row + j * lanes).store(total.value, masks[j])

    @staged
    def add_block(a: Any, task: Value) -> None:
        block = Block(a, task)
        first_filter = block.group * a.filters + block.row
        dy = Images(a.dy, a.dy_steps, first_filter)

        def foresee_dy(first: Value, count: Value) -> None:
            dy.foresee(Forecast(a), first, count, block.rows)

        for piece in pieces(
            a, block, width, foresee_dy, functools.partial(foresee, a, block.group)
        ):
            with when(piece.panel == 0):
                dy.list_offsets(a.offsets, piece.pixel, piece.pixels)
            outlined(pack, a, block.group, piece.pixel, piece.pixels, piece.column, piece.columns)
            waiting = a.waiting + piece.panel * block.rows * width
            dw = block.part + first_filter * a.columns + piece.column
            sizes = block.rows, piece.pixels, piece.columns
            outlined(multiply, a, dy.start, waiting, dw, *sizes, piece.first, piece.last)

    return lambda a, task, thread: add_block(a, task)


def _x_from(a: Any, group: Value, channel: Value | int = 0) -> Images:
    return Images(a.x, a.x_steps, group * a.channels + channel)


def pointwise_kernel(target: Target, *, height: int, vectors: int) -> KernelFunction:
    def pack(a: Any, group: Value, first: Value, count: Value, c: Value, columns: Value) -> None:
        _x_from(a, group, c).pack(a.panel, first, count, columns, vectors)

    def foresee(a: Any, group: Value, first: Value, count: Value, c: Value, columns: Value) -> None:
        _x_from(a, group, c).foresee(Forecast(a), first, count, columns)

    return _kernel(target, pack, foresee, height, vectors)


def _foresee_windows(
    a: Any, group: Value, first: Value, count: Value, column: Value, columns: Value
) -> None:
    """Later taps find most of their pixels in cache."""
    one_tap = column % a.channels + columns <= a.channels
    with when((column < a.channels) | (column % (a.window[2] * a.channels) < a.channels)):
        x = _x_from(a, group, select(one_tap, column % a.channels, 0))
        foresee_windows(a, x, first, count, select(one_tap, columns, a.channels))


def pixels_kernel(target: Target, *, height: int, vectors: int) -> KernelFunction:
    """For x and dw with their channels last."""
    lanes, width = target.lanes, vectors * target.lanes

    def copy_run(
        panel: Pointer, row: Pointer, start: Value, step: Value, end: Value, count: Value, n: Value
    ) -> None:
        """For each pixel, up to a vector of `n` values from a row, which is zero from its `end`."""
        mask, n = lanes_below(n), minimum(n, lanes)
        for pixel in loop(count):
            at = start + pixel * step
            for inside in branch((at >= 0) & (at + n <= end)):
                values = (row + at).load(mask if inside else mask & lanes_within(at, end))
                (panel + pixel * width).store(values, mask)

    def pack(a: Any, group: Value, first: Value, count: Value, column: Value, n: Value) -> None:
        x, length = _x_from(a, group), a.copied_taps * a.channels
        for segment in loop(column // length, (column + n - 1) // length + 1):
            line, k = divmod(segment * a.copied_taps, a.window[2])
            i, j = divmod(line, a.window[1])
            low = maximum(segment * length, column)
            high = minimum((segment + 1) * length, column + n)
            for run in runs(first, count, a.y_size):
                position = input_position(a, 0, run.plane, i), input_position(a, 1, run.row, j)
                pixel, pixels = input_row(a, *position)
                row = x.start + x.offset(run.image, pixel)
                start = input_position(a, 2, run.column, k) * x.pixel_step - segment * length
                step, end = a.stride[2] * x.pixel_step, pixels * x.pixel_step
                for at in loop(low, high, lanes):
                    panel = a.panel + run.done * width + (at - column)
                    copy_run(panel, row, start + at, step, end, run.count, high - at)

    return _kernel(target, pack, _foresee_windows, height, vectors)


def planes_kernel(target: Target, *, height: int, vectors: int, stride: int) -> KernelFunction:
    """For the other layouts: unfolds a row for each column, and transposes those."""

    def pack(a: Any, group: Value, first: Value, count: Value, column: Value, n: Value) -> None:
        for lead in loop(minimum(a.period, n)):  # Columns that are a period apart share a tap.
            x = _x_from(a, group, (column + lead) // a.w_steps[0] % a.channels)
            line, k = divmod((column + lead) // a.w_steps[1], a.window[2])
            i, j = divmod(line % (a.window[0] * a.window[1]), a.window[1])
            channels = (n - lead + a.period - 1) // a.period
            for run in runs(first, count, a.y_size):
                position = input_position(a, 0, run.plane, i), input_position(a, 1, run.row, j)
                pixel, pixels = input_row(a, *position)
                row = x.start + x.offset(run.image, pixel)
                for at in loop(0, run.count, target.lanes):
                    along = input_position(a, 2, run.column + at, k), a.stride[2], pixels
                    start, step, end = (value * x.pixel_step for value in along)
                    values = PaddedRun(start, step, end, stride)
                    copy = a.unfolded + lead * a.pitch + run.done + at
                    for c in loop(channels):
                        (copy + c * a.period * a.pitch).store(values.load(row + c * x.channel_step))
        pack_columns(a.panel, a.unfolded, a.pitch, count, n, vectors)

    return _kernel(target, pack, _foresee_windows, height, vectors)

"""The kernels of the plain products."""

from collections.abc import Sequence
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
from kernelry.simd.memory import lanes_below
from kernelry.simd.panels import DepthBlock, block_and_split, depth_blocks, multiply_panels, share
from kernelry.simd.prefetch import LINE, Wishes
from kernelry.simd.tile import place_of_tile, row_bias
from kernelry.simd.windows import PaddedRun, input_position, input_row, runs, window_rows


def _multiply_rows(
    a: Any, matrix: Pointer, first: Value, count: Value, split: Value, tile: dict[str, Any]
) -> None:
    def locate(_: Value, pixels: Sequence[Value]) -> list[Pointer]:
        return [matrix + pixel * (a.groups * a.run) for pixel in pixels]

    multiply_panels(a, locate, first, count, split, **tile)


def pointwise_kernel(target: Target, **tile: Any) -> KernelFunction:
    @staged
    def convolve(a: Any, task: Value) -> None:
        block, split = block_and_split(a, task)
        first, count = share(a.pixels, block, a.blocks)
        _multiply_rows(a, a.x + first * a.groups * a.run, first, count, split, tile)

    return lambda a, task, thread: convolve(a, task)


def _unfold_pixels(a: Any, first: Value, count: Value) -> None:
    """Fill `a.windows`, [pixel][group][tap][channel], with `a.copied_taps` taps at a time."""
    pixel_step, length = a.groups * a.channels, a.copied_taps * a.channels
    for run in runs(first, count, a.y_size):
        for line, row, width in window_rows(a, run):
            for tap in loop(0, a.window[2], a.copied_taps):
                for piece in loop(run.count * a.groups):
                    pixel, group = divmod(piece, a.groups)
                    start = input_position(a, 2, run.column + pixel, tap) * pixel_step
                    start += group * a.channels
                    window = a.windows + (run.done * a.groups + piece) * a.run
                    window += (line * a.window[2] + tap) * a.channels
                    for at in loop(0, length, a.x.lanes):
                        values = PaddedRun(start + at, 1, width * pixel_step, 1)
                        mask = lanes_below(length - at)
                        (window + at).store(values.load(a.x + row * pixel_step), mask)


def im2col_kernel(target: Target, **tile: Any) -> KernelFunction:
    @staged
    def convolve(a: Any, task: Value) -> None:
        block, split = block_and_split(a, task)
        first, count = share(a.pixels, block, a.blocks)
        _unfold_pixels(a, first, count)
        _multiply_rows(a, a.windows, first, count, split, tile)

    return lambda a, task, thread: convolve(a, task)


def _unfold_planes(
    a: Any, x: Pointer, block: DepthBlock, first: Value, count: Value, pitch: Value, stride: int
) -> None:
    """Fill `a.matrix` with a row for each weight of the block, in the order that w has them."""
    taps_first, plane = a.taps_first != 0, a.x_pixels

    def ordered(of_segments: Value, of_run: Value | int) -> tuple[Value, Value]:
        return select(taps_first, of_segments, of_run), select(taps_first, of_run, of_segments)

    first_tap, first_channel = ordered(block.segment, block.start)
    taps, channels = ordered(block.segments, block.run)
    tap_step, channel_step = ordered(block.run, 1)
    for tap in loop(taps):
        line, k = divmod(first_tap + tap, a.window[2])
        i, j = divmod(line, a.window[1])
        for run in runs(first, count, a.y_size):
            position = input_position(a, 0, run.plane, i), input_position(a, 1, run.row, j)
            row, width = input_row(a, *position)
            for at in loop(0, run.count, x.lanes):
                start = input_position(a, 2, run.column + at, k)
                values = PaddedRun(start, a.stride[2], width, stride)
                source, mask = x + first_channel * plane + row, lanes_below(run.count - at)
                target = a.matrix + tap * tap_step * pitch + run.done + at
                for c in loop(channels):
                    (target + c * channel_step * pitch).store(values.load(source + c * plane), mask)


def planes_kernel(
    target: Target, *, rows: int, vectors: int, stride: int, activation: str | None
) -> KernelFunction:
    lanes = target.lanes

    def multiply(
        a: Any, matrix: Pointer, pitch: Value, width: int, y: Pointer, count: Value, block: DepthBlock,
        k: Value, filters: Value,
    ) -> None:  # fmt: skip
        depth = a.segments * a.run
        w = a.w + k * depth + block.offset
        for some in row_tiles(filters, rows):
            Wishes(a).fetch()
            tile, targets = Tile(len(some), width), [y + at * a.y_pixels for at in some]
            tile.expect(targets)
            following = w + (some[-1] + 1) * depth

            def ahead(step: Value) -> None:
                """The next tile's weights: eight rows in turn, a cache line at a time."""
                (following + (step & 7) * depth + (step >> 3) * LINE).prefetch(2)

            tile.add_products([w + at * depth for at in some], matrix, block.depth, ahead, pitch)
            bias = row_bias(a.bias + k, some)
            tile.finish(targets, count, bias, activation, block.first, block.last)

    def convolve_panel(a: Any, sheet: Value, panel: Value, split: Value) -> None:
        """A sheet is one group of one image."""
        first_vector, wide = place_of_tile((a.y_pixels + lanes - 1) // lanes, vectors, panel)
        first, width = first_vector * lanes, select(wide, vectors * lanes, (vectors - 1) * lanes)
        count = minimum(a.y_pixels - first, width)
        first_filter, filters = share(a.filters, split, a.splits)
        x = a.x + sheet * a.channels * a.x_pixels
        y = a.y + (sheet * a.filters + first_filter) * a.y_pixels + first
        k = sheet % a.groups * a.filters + first_filter
        with Wishes(a).renew((filters + rows - 1) // rows):
            for c in loop(a.channels):
                Wishes(a).add(x + c * a.x_pixels + first + 2 * width, width)
        in_place = (a.in_place != 0) & (count == width)
        for block in depth_blocks(a):
            with when(~in_place):
                _unfold_planes(a, x, block, first, count, width, stride)
            matrix = (x + block.start * a.x_pixels + first).where(in_place, a.matrix)
            pitch = select(in_place, a.x_pixels, width)
            for is_wide in branch(wide):
                size = vectors if is_wide else vectors - 1
                multiply(a, matrix, pitch, size, y, count, block, k, filters)

    @staged
    def convolve(a: Any, task: Value) -> None:
        number, split = block_and_split(a, task)
        for run in runs(*share(a.batch * a.groups * a.panels, number, a.blocks), (1, 1, a.panels)):
            for panel in loop(run.column, run.column + run.count):
                convolve_panel(a, run.image, panel, split)

    return lambda a, task, thread: convolve(a, task)

"""The kernel for depthwise layers and small groups."""

from typing import Any

from kernelry.runtime.target import Target
from kernelry.simd import (
    KernelFunction,
    Pointer,
    Tile,
    Value,
    fma,
    lane_masks,
    loop,
    minimum,
    row_tiles,
    staged,
    when,
)
from kernelry.simd.panels import block_and_split, share
from kernelry.simd.prefetch import Wishes
from kernelry.simd.tile import column_bias
from kernelry.simd.windows import Run, input_position, point_at_pixels, runs, window_rows


def channelwise_kernel(
    target: Target,
    *,
    channels: int,
    filters: int,
    taps: int,
    stride: int,
    pixels: int,
    activation: str | None,
) -> KernelFunction:
    """A segment is `taps` taps of the window; its inputs are `stride` apart from pixel to pixel."""
    lanes = target.lanes
    groups = lanes // max(channels, filters)

    def spread(vector: Value, channel: int) -> Value:
        """Give each filter's lane that channel of its own group."""
        if channels == filters == 1:
            return vector
        return vector.shuffle(
            [min(at // filters, groups - 1) * channels + channel for at in range(lanes)]
        )

    def add_segment(tile: Tile, inputs: list[Value], weights: Pointer) -> None:
        for channel in range(channels):
            row = [(weights + (tap * channels + channel) * lanes).load() for tap in range(taps)]
            for at, vector in enumerate(inputs):
                values = spread(vector, channel)
                for pixel, (total,) in enumerate(tile.sums):
                    if 0 <= at - pixel * stride < taps:
                        total.value = fma(values, row[at - pixel * stride], total.value)

    def compute_tile(a: Any, y: Pointer, some: list[Value], vector: Value) -> None:
        tile, segments = Tile(len(some), 1), a.window[0] * a.window[1] * (a.window[2] // taps)
        c, k = vector * (groups * channels), vector * (groups * filters)
        for (mask,) in lane_masks(minimum(a.groups * channels - c, groups * channels)):
            for segment in loop(segments):
                table = a.addresses + segment * a.pitch + some[0] * stride
                span = range((len(some) - 1) * stride + taps)
                inputs = [(Pointer.at(table[at], "float32") + c).load(mask) for at in span]
                weights = a.packed + (vector * segments + segment) * (taps * channels * lanes)
                add_segment(tile, inputs, weights)
        # Last to first: a repeated pixel has its neighbour's sum, which the true one overwrites.
        tile.sums.reverse()
        targets = [y + pixel * (a.groups * filters) + k for pixel in reversed(some)]
        count = minimum(a.groups * filters - k, groups * filters)
        tile.finish(targets, count, column_bias(a.bias + k), activation)

    def point_at_windows(a: Any, run: Run, column: Value, count: Value) -> None:
        step, per_row = (1 if taps > 1 else a.stride[2]), a.window[2] // taps
        for line, row, width in window_rows(a, run):
            for at in loop(per_row):
                table = a.addresses + (line * per_row + at) * a.pitch
                start = input_position(a, 2, column, at)
                point_at_pixels(a, table, row, width, start, step, (count + pixels) * stride + taps)

    def wish_next_row(a: Any, run: Run, y: Pointer, column: Value, count: Value) -> None:
        """A tile hops from pixel to pixel, which hides from the hardware that rows are streams."""
        wishes, step = Wishes(a.wishes, a.most_wishes), a.groups * channels
        plane = run.image * a.x_size[0] + input_position(a, 0, run.plane, a.window[0] - 1)
        last = input_position(a, 1, run.row + 1, a.window[1] - 1)
        for row in loop(last - minimum(a.stride[1], a.window[1]) + 1, last + 1):
            pixel = (plane * a.x_size[1] + row) * a.x_size[2] + input_position(a, 2, column, 0)
            wishes.add(a.x + pixel * step, (count * a.stride[2] + a.before[2]) * step)
        wishes.add(y + a.y_size[2] * a.groups * filters, count * a.groups * filters)

    @staged
    def convolve(a: Any, task: Value) -> None:
        block, split = block_and_split(a, task)
        first_vector, vectors = share(a.vectors, split, a.splits)
        wishes = Wishes(a.wishes, a.most_wishes)
        for run in runs(*share(a.lines, block, a.blocks), (*a.y_size[:2], a.pieces)):
            row = (run.image * a.y_size[0] + run.plane) * a.y_size[1] + run.row
            for piece in loop(run.column, run.column + run.count):
                column = piece * a.columns
                count = minimum(a.y_size[2] - column, a.columns)
                point_at_windows(a, run, column, count)
                y = a.y + (row * a.y_size[2] + column) * (a.groups * filters)
                wishes.clear()
                with when(a.most_wishes > 0):
                    wish_next_row(a, run, y, column, count)
                wishes.spread_over((count + pixels - 1) // pixels * vectors)
                for some in row_tiles(count, pixels):
                    for vector in loop(first_vector, first_vector + vectors):
                        wishes.fetch()
                        compute_tile(a, y, some, vector)

    return lambda a, task, thread: convolve(a, task)

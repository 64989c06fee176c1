"""The kernel for depthwise layers and small groups."""

from collections.abc import Iterable
from typing import Any

import attrs

from kernelry.runtime.target import Target
from kernelry.simd import (
    KernelFunction,
    Pointer,
    Tile,
    Value,
    Variable,
    fma,
    lane_masks,
    loop,
    minimum,
    staged,
)
from kernelry.simd.panels import block_and_split, share
from kernelry.simd.prefetch import Wishes
from kernelry.simd.tile import column_filters
from kernelry.simd.windows import (
    Run,
    input_position,
    point_at_pixels,
    runs,
    window_rows,
    wish_pixels,
)


def channelwise_kernel(
    target: Target,
    *,
    channels: int,
    filters: int,
    taps: int,
    stride: int,
    sizes: tuple[int, ...],
    activation: str | None,
) -> KernelFunction:
    """A segment is `taps` taps of the window; its inputs are `stride` apart from pixel to pixel."""
    lanes = target.lanes
    groups, pixels = lanes // max(channels, filters), sizes[0]

    def spread(vector: Value, channel: int) -> Value:
        """Give each filter's lane that channel of its own group."""
        if channels == filters == 1:
            return vector
        return vector.shuffle(
            [min(at // filters, groups - 1) * channels + channel for at in range(lanes)]
        )

    def add_segment(tile: Tile, inputs: Iterable[Value], weights: Pointer) -> None:
        inputs = list(inputs) if channels > 1 else inputs
        for channel in range(channels):
            row = (weights + channel * lanes).load_all(taps, channels * lanes)
            for at, vector in enumerate(inputs):
                values = spread(vector, channel)
                for pixel, (total,) in enumerate(tile.sums):
                    if 0 <= at - pixel * stride < taps:
                        total.value = fma(values, row[at - pixel * stride], total.value)

    def compute_tile(
        a: Any, y: Pointer, first: Value, count: Value, size: int, vector: Value
    ) -> None:
        tile, segments = Tile(size, 1), a.segments
        c, k = vector * (groups * channels), vector * (groups * filters)
        for (mask,) in lane_masks(minimum(a.groups * channels - c, groups * channels)):
            for segment in loop(segments):
                Wishes(a).fetch(level=1)
                table = a.addresses + segment * a.pitch + first * stride
                span = range((size - 1) * stride + taps)
                inputs = ((Pointer.at(table[at], a.x.dtype) + c).load(mask) for at in span)
                weights = a.packed + (vector * segments + segment) * (taps * channels * lanes)
                add_segment(tile, inputs, weights)
        # Pixels past the row's end land on its last one, before that gets its own sum.
        tile.sums.reverse()
        places = [
            first + at if at <= size - sizes[-1] else minimum(first + at, count - 1)
            for at in range(size)
        ]
        targets = [y + place * (a.groups * filters) + k for place in reversed(places)]
        width = minimum(a.groups * filters - k, groups * filters)
        tile.finish(a, targets, width, column_filters(k), activation)

    def compute_row(a: Any, y: Pointer, count: Value, first_vector: Value, vectors: Value) -> None:
        """By the largest tiles that reach less than the smallest one past the row's end."""
        done = Variable(0)
        for size in sizes:
            for first in loop(done.value, count - size + sizes[-1], size):
                for vector in loop(first_vector, first_vector + vectors):
                    compute_tile(a, y, first, count, size, vector)
                done.value = first + size

    def point_at_windows(a: Any, run: Run) -> None:
        step, per_row = (1 if taps > 1 else a.stride[2]), a.window[2] // taps
        for line, row, width in window_rows(a, run):
            for at in loop(per_row):
                table = a.addresses + (line * per_row + at) * a.pitch
                start = input_position(a, 2, run.column, at * taps)
                point_at_pixels(
                    a, table, row, width, start, step, (run.count + pixels) * stride + taps
                )

    @staged
    def convolve(a: Any, task: Value) -> None:
        block, split = block_and_split(a, task)
        first_vector, vectors = share(a.vectors, split, a.splits)
        for strip in runs(*share(a.lines, block, a.blocks), (a.y_size[0], a.strips, a.y_size[1])):
            column = strip.row * a.columns
            count = minimum(a.y_size[2] - column, a.columns)
            for row in loop(strip.column, strip.column + strip.count):
                run = attrs.evolve(strip, row=row, column=column, count=count)
                point_at_windows(a, run)
                pixel = ((run.image * a.y_size[0] + run.plane) * a.y_size[1] + row) * a.y_size[
                    2
                ] + column
                # A tile hops from pixel to pixel, so the hardware does not see that rows stream.
                with Wishes(a).renew((count + pixels - 1) // pixels * vectors * a.segments):
                    wish_pixels(a, Wishes(a), pixel + a.y_size[2], count, a.splits == 1)
                compute_row(a, a.y + pixel * (a.groups * filters), count, first_vector, vectors)

    return lambda a, task, thread: convolve(a, task)

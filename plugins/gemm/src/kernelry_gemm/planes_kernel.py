"""Multiplies the weights, as they are, by panels of pixels with their channels first."""

from typing import Any

import attrs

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
from kernelry.simd.panels import DepthBlock, block_and_split, depth_blocks, share
from kernelry.simd.prefetch import Wishes
from kernelry.simd.tile import place_of_tile, row_filters
from kernelry.simd.windows import PaddedRun, input_position, input_row, runs


@attrs.frozen(eq=False)
class Panel:
    """Some pixels of one group of one image."""

    x: Pointer
    """The group's first plane."""

    first: Value
    count: Value
    width: Value
    """The pixels that its vectors have room for."""


def _unfold(a: Any, panel: Panel, block: DepthBlock, stride: int) -> None:
    """Fill `a.matrix` with a row for each weight of the block, in the order that w has them."""
    taps_first = a.taps_first != 0

    def ordered(of_segments: Value, of_run: Value | int) -> tuple[Value, Value]:
        return select(taps_first, of_segments, of_run), select(taps_first, of_run, of_segments)

    first_tap, first_channel = ordered(block.segment, block.start)
    taps, channels = ordered(block.segments, block.run)
    tap_step, channel_step = ordered(block.run * panel.width, panel.width)
    for tap in loop(taps):
        line, k = divmod(first_tap + tap, a.window[2])
        i, j = divmod(line, a.window[1])
        for run in runs(panel.first, panel.count, a.y_size):
            position = input_position(a, 0, run.plane, i), input_position(a, 1, run.row, j)
            row, width = input_row(a, *position)
            source = panel.x + first_channel * a.x_pixels + row
            for at in loop(0, run.count, source.lanes):
                start = input_position(a, 2, run.column + at, k)
                values = PaddedRun(start, a.stride[2], width, stride)
                copy, mask = a.matrix + tap * tap_step + run.done + at, lanes_below(run.count - at)
                for c in loop(channels):
                    (copy + c * channel_step).store(values.load(source + c * a.x_pixels), mask)


def planes_kernel(
    target: Target, *, rows: int, vectors: int, stride: int, activation: str | None
) -> KernelFunction:
    lanes = target.lanes

    def add_products(
        a: Any, tile: Tile, filters: list[Value], block: DepthBlock, matrix: Pointer, pitch: Value
    ) -> None:
        depth = a.segments * a.run
        weights = [a.w + k * depth + block.offset for k in filters]

        def ahead(step: Value) -> None:
            """The next tile's weights: eight rows in turn, a cache line at a time."""
            (weights[-1] + ((step & 7) + 1) * depth + (step >> 3) * a.w.line).prefetch(2)

        tile.add_products(weights, matrix, block.depth, ahead, pitch)

    def convolve_panel(a: Any, sheet: Value, number: Value, split: Value) -> None:
        """A sheet is one group of one image."""
        first_vector, wide = place_of_tile((a.y_pixels + lanes - 1) // lanes, vectors, number)
        first, width = first_vector * lanes, select(wide, vectors * lanes, (vectors - 1) * lanes)
        x = a.x + sheet * a.channels * a.x_pixels
        panel = Panel(x, first, minimum(a.y_pixels - first, width), width)
        first_filter, filters = share(a.filters, split, a.splits)
        y = a.y + (sheet * a.filters + first_filter) * a.y_pixels + first
        k = sheet % a.groups * a.filters + first_filter
        with Wishes(a).renew((filters + rows - 1) // rows):
            for c in loop(a.channels):
                Wishes(a).add(x + c * a.x_pixels + first + 2 * width, width)
        in_place = (a.in_place != 0) & (panel.count == width)  # Else it would read past the end.
        for block in depth_blocks(a):
            with when(~in_place):
                _unfold(a, panel, block, stride)
            matrix = (x + block.start * a.x_pixels + first).where(in_place, a.matrix)
            pitch = select(in_place, a.x_pixels, width)
            for is_wide in branch(wide):
                for some in row_tiles(filters, rows):
                    Wishes(a).fetch()
                    tile = Tile(len(some), vectors if is_wide else vectors - 1)
                    targets = [y + at * a.y_pixels for at in some]
                    tile.expect(targets)
                    add_products(a, tile, [k + at for at in some], block, matrix, pitch)
                    partials = [a.partials + at * width for at in some] if "partials" in a else None
                    tile.finish(
                        a, targets, panel.count, row_filters(k, some), activation,
                        block.first, block.last, partials,
                    )  # fmt: skip

    @staged
    def convolve(a: Any, task: Value) -> None:
        block, split = block_and_split(a, task)
        for run in runs(*share(a.batch * a.groups * a.panels, block, a.blocks), (1, 1, a.panels)):
            for number in loop(run.column, run.column + run.count):
                convolve_panel(a, run.image, number, split)

    return lambda a, task, thread: convolve(a, task)

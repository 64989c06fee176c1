"""The weight gradient: sums over tiles of the transformed x times the transformed dy.

The sums leave the transformed domain after each block of tiles. That keeps them small enough for
the cache, and their rounding errors, which the last transform amplifies, low.
"""

from typing import Any

from kernelry.runtime.target import Target
from kernelry.simd import (
    KernelFunction,
    Pointer,
    Tile,
    Value,
    branch,
    constant,
    lane_masks,
    loop,
    minimum,
    outlined,
    row_tiles,
    select,
    stack,
    staged,
    when,
)
from kernelry.simd.panels import share
from kernelry.simd.prefetch import Wishes
from kernelry.simd.survey import GradientSurvey, Survey
from kernelry.simd.transpose import some_of, transpose
from kernelry_winograd.arithmetic import apply
from kernelry_winograd.tiles import Span, Spectra, Tiles


def _write_filter(a: Any, sums: Pointer, dw: Pointer, first: Value, channels: Value) -> None:
    """Copy one filter's sums for some channels to `dw`, which is where that filter starts."""
    lanes, taps = sums.lanes, a.window_taps
    for c in loop(0, channels, lanes):
        count, own = channels - c, sums + c * a.pieces
        places = a.places + select(count >= lanes, 0, taps)
        for taps_first in branch(a.taps_first != 0):
            if taps_first:
                for (mask,) in lane_masks(count):
                    for tap in loop(taps):
                        (dw + tap * a.channels + first + c).store((own + places[tap]).load(), mask)
                continue
            for tap in loop(0, taps, lanes):
                rows = [(own + places[minimum(tap + at, taps - 1)]).load() for at in range(lanes)]
                for (mask,) in lane_masks(taps - tap):
                    for at, vector in some_of(transpose(rows), count):
                        (dw + (first + c + at) * taps + tap).store(vector, mask)


def gradient_kernel(
    target: Target, *, batch: int, rows: int, vectors: int, **options: Any
) -> KernelFunction:
    """dy is transformed for a `batch` of filters at a time. Their sums are [filter][depth]."""
    tiles, lanes = Tiles(target.lanes, **options), target.lanes
    (height, width), taps = tiles.inputs, tiles.taps
    down, across = (each.outputs for each in tiles.transforms(gradient=True))

    def multiply(
        a: Any, products: Pointer, point: Value, count: Value, filters: Value, depth: Value
    ) -> None:
        inputs, gradients = a.spectra + point * a.plane, a.dy_spectra + point * a.dy_plane
        for column in loop(0, depth, vectors * lanes):
            for some in row_tiles(filters, rows):
                Wishes(a).fetch()
                tile = Tile(len(some), vectors)
                for at in loop(count):
                    factors = [gradients + at * batch + k for k in some]
                    tile.add_product(factors, inputs + at * a.row + column)
                tile.accumulate(
                    [products + k * a.row + column for k in some], lanes, constant(True)
                )

    def add_block(
        a: Any, sums: Pointer, count: Value, filters: Value, depth: Value, fresh: Value
    ) -> None:
        """A column of points is transformed as soon as it is complete, while it is in cache."""
        step, values = a.slot_step, filters * a.row
        for j in loop(width):
            halves = a.halves + j * step
            for i in loop(height):
                products = a.products + i * step if height > 1 else halves
                outlined(multiply, a, products, j * height + i, count, filters, depth)
            if height > 1:
                for at in loop(0, values, lanes):
                    column = (a.products + at).load_all(height, step)
                    (halves + at).store_all(apply(down, column), width * step)
        for i in loop(taps[0]):
            for first in branch(fresh):
                for at in loop(0, values, lanes):
                    row = apply(across, (a.halves + i * width * step + at).load_all(width, step))
                    own = sums + i * taps[1] * step + at
                    if not first:
                        row = [new + old for new, old in zip(row, own.load_all(taps[1], step))]
                    own.store_all(row, step)

    def wish_next(a: Any, own: Span, channels: Span, filters: Span) -> None:
        following = own[0] + own[1], minimum(own[1], a.all_tiles - own[0] - own[1])
        with Wishes(a).renew(tiles.points * (filters[1] // rows + 1)):
            tiles.wish_inputs(a, following, channels)
            tiles.wish_outputs(a, following, a.dy, filters)

    @staged
    def sum_part(a: Any, task: Value) -> None:
        """One part of the tiles, for a block of one group's channels and a share of its filters."""
        rest, split = divmod(task, a.splits)
        rest, channel_block = divmod(rest, a.channel_blocks)
        part, group = divmod(rest, a.groups)
        first_tile, all_tiles = share(a.all_tiles, part, a.parts)
        first_batch, batches = share((a.filters - 1) // batch + 1, split, a.splits)
        c, blocks = channel_block * a.channel_block, (all_tiles - 1) // a.block + 1
        channels = minimum(a.channels - c, a.channel_block)
        own_channels, first_k = (group * a.channels + c, channels), first_batch * batch
        all_filters = minimum(a.filters - first_k, batches * batch)
        x_survey = Survey(a.tally, a.sample_rate)
        dy_survey = GradientSurvey(a.dy_tally, a.dy_sample_rate, a.groups * a.filters)
        x_survey.count_only_if(split == 0)
        dy_survey.count_only_if(c == 0)
        for block in loop(blocks):
            first, count = share(all_tiles, block, blocks)
            own, spectra = (first_tile + first, count), Spectra(a.spectra, a.plane, a.row)
            tiles.read_inputs(a, own, own_channels, spectra, x_survey)
            wish_next(a, own, own_channels, (group * a.filters + first_k, all_filters))
            for at in loop(batches):
                k, sums = (first_batch + at) * batch, a.sums + at * a.sums_step
                filters = group * a.filters + k, minimum(a.filters - k, batch)
                tiles.read_gradient(
                    a, own, filters, Spectra(a.dy_spectra, a.dy_plane, batch), dy_survey
                )
                outlined(add_block, a, sums, count, filters[1], channels * a.pieces, block == 0)
                with when(block == blocks - 1):
                    for row in loop(filters[1]):
                        start = part * a.part_step + (filters[0] + row) * a.channels * a.window_taps
                        _write_filter(a, sums + row * a.row, a.partials + start, c, channels)
        unfit = stack(2, "int64")  # Neither verdict may overwrite the other.
        unfit[0] = unfit[1] = 0
        x_survey.report(split == 0, a.tasks, a.repeats, unfit)
        dy_survey.report(c == 0, a.tasks, 1, unfit + 1)
        with when(unfit[0] + unfit[1] != 0):
            a.unfit[0] = 1

    return lambda a, task, thread: sum_part(a, task)

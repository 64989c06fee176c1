"""The kernels for the convolution and for its weight gradient."""

import functools
import operator
from collections.abc import Iterator
from typing import Any, NamedTuple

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
    select,
    splat,
    staged,
)
from kernelry.simd.memory import lanes_below
from kernelry.simd.panels import share
from kernelry.simd.tile import row_filters
from kernelry.simd.transpose import load_columns
from kernelry.simd.windows import runs
from kernelry_direct.bands_kernel import Band
from kernelry_direct.planar.copy_kernel import copy_band
from kernelry_direct.sliding_kernel import (
    add_to_outputs,
    clear,
    in_levels,
    places_backwards,
    tap_sums,
    tiles,
    weight_of,
)


class Line(NamedTuple):
    """Vectors of outputs that tiles slide over, each with so many `columns`."""

    inputs: Pointer
    pixel: Value
    vectors: Value
    columns: Value


def _bands(a: Any, first: Value, count: Value) -> Iterator[tuple[Value, Band]]:
    """Each with the number of whole grids before it."""
    for run in runs(first, count, a.grid):
        for across in loop(run.column, run.column + run.count):
            yield run.image, Band.at(a, run.plane, run.row, across)


def _lines(a: Any, band: Band) -> Iterator[Line]:
    """The band's columns of vectors; or for each row, its whole vectors and then the rest."""
    lanes, down = a.padded.lanes, a.down != 0
    whole = band.columns // lanes
    for number in loop(select(down, (band.columns + lanes - 1) // lanes, 2 * band.rows)):
        row, rest = select(down, 0, number >> 1), number & 1
        column = select(down, number, rest * whole) * lanes
        along = select(rest == 0, whole, (column < band.columns).to("int64"))
        inputs, pixel = a.padded + row * a.padded_size[1], band.pixel + row * a.y_size[2]
        count = select(down, band.rows, along)
        yield Line(inputs + column, pixel + column, count, band.columns - column)


def _segments(
    a: Any, lengths: tuple[int, ...], inputs: Pointer, slide: int
) -> Iterator[tuple[int, Any, Value]]:
    """For each: its taps, how to read its inputs, and its first weight's place in a filter."""
    for taps, first, stop in zip(lengths, a.bounds, a.bounds[1:]):
        for number in loop(first, stop):
            start = inputs + a.segments[2 * number]
            yield taps, lambda at: (start + at * slide).load(), a.segments[2 * number + 1]


def _expect(a: Any, outputs: list[Pointer]) -> None:
    """Tiles hop from row to row, so each fetches its place in the band that is likely next."""
    for at in outputs:
        (at + a.ahead).prefetch()


def planar_kernel(
    target: Target,
    *,
    sizes: tuple[int, ...],
    lengths: tuple[int, ...],
    stride: int,
    slide: int,
    activation: str | None,
) -> KernelFunction:
    """A task is a share of the filters on some bands."""

    def compute_tile(a: Any, line: Line, first: Value, size: int, k: Value, y: Pointer) -> None:
        tile, segments = Tile(size, 1), _segments(a, lengths, line.inputs + first * slide, slide)
        zero = a.w_zero[k] if "w_zero" in a else None
        for taps, read, place in in_levels(a, tile, segments):
            w = a.w + k * a.depth + place
            add_to_outputs(
                tile, taps, 1, read, lambda tap: splat(weight_of(w[tap * a.tap_step], zero))
            )
        places = places_backwards(tile, first, line.vectors, sizes[-1])
        targets = [y + line.pixel + place * a.y_slide for place in places]
        _expect(a, targets)
        tile.finish(a, targets, line.columns, row_filters(k, [constant(0)] * size), activation)

    @staged
    def convolve(a: Any, task: Value) -> None:
        start, filters = share(a.filters, task % a.splits, a.splits)
        for sheet, band in _bands(a, *share(a.bands, task // a.splits, a.blocks)):
            copy_band(a, sheet, band, stride)
            k = sheet % a.groups * a.filters
            for line in _lines(a, band):
                for first, size in tiles(line.vectors, sizes):
                    for at in loop(start, start + filters):
                        y = a.y + (sheet * a.filters + at) * a.y_pixels
                        compute_tile(a, line, first, size, k + at, y)

    return lambda a, task, thread: convolve(a, task)


def weights_kernel(
    target: Target, *, sizes: tuple[int, ...], lengths: tuple[int, ...], stride: int, slide: int
) -> KernelFunction:
    """A task adds up a share of some groups' filters over one part of the bands, a round of bands
    at a time. Until the round ends, each weight has a vector of sums."""
    lanes = target.lanes

    def add_tile(a: Any, line: Line, first: Value, size: int, dy: Pointer, sums: Pointer) -> None:
        pixels = [dy + line.pixel + (first + at) * a.y_slide for at in range(size)]
        _expect(a, pixels)
        mask = lanes_below(line.columns)
        vectors = [pixel.load(mask) for pixel in pixels]
        for taps, read, place in _segments(a, lengths, line.inputs + first * slide, slide):
            for tap, total in tap_sums(vectors, taps, 1, read):
                at = sums + (place + tap * a.tap_step) * lanes
                before = at.load()  # Lanes past the row's end may have multiplied zero by NaN.
                at.store(select(mask, before + total, before))

    def add_lanes(sums: Pointer, count: Value, partial: Pointer, first: Value) -> None:
        for at in loop(0, count, lanes):
            columns = load_columns(sums + at * lanes, constant(lanes), count - at, None)
            total = functools.reduce(operator.add, columns)
            for (mask,) in lane_masks(count - at):
                for fresh in branch(first):
                    (partial + at).store(
                        total if fresh else total + (partial + at).load(mask), mask
                    )

    def add_round(a: Any, group: Value, start: Value, filters: Value, *bands: Value) -> None:
        clear(a.sums, filters * a.depth * lanes)
        for image, band in _bands(a, *bands):
            sheet = image * a.groups + group
            copy_band(a, sheet, band, stride)
            for line in _lines(a, band):
                for first, size in tiles(line.vectors, sizes):
                    for at in loop(filters):
                        dy = a.dy + (sheet * a.filters + start + at) * a.y_pixels
                        add_tile(a, line, first, size, dy, a.sums + at * a.depth * lanes)

    @staged
    def add_part(a: Any, task: Value) -> None:
        rest, split = divmod(task, a.splits)
        part, block = divmod(rest, a.blocks)
        start, filters = share(a.filters, split, a.splits)
        first_group, groups = share(a.groups, block, a.blocks)
        first_band, bands = share(a.bands, part, a.parts)
        for group in loop(first_group, first_group + groups):
            partial = a.partials + part * a.part_step + (group * a.filters + start) * a.depth
            for done in loop(0, bands, a.round):
                add_round(
                    a, group, start, filters, first_band + done, minimum(bands - done, a.round)
                )
                add_lanes(a.sums, filters * a.depth, partial, done == 0)

    return lambda a, task, thread: add_part(a, task)

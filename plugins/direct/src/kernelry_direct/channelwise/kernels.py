"""The kernels: one for convolutions and their data gradients, one for the weight gradient."""

from typing import Any

from kernelry.runtime.target import Target
from kernelry.simd import (
    KernelFunction,
    Pointer,
    Tile,
    Value,
    Variable,
    branch,
    loop,
    minimum,
    outlined,
    select,
    staged,
)
from kernelry.simd.memory import zeros
from kernelry.simd.panels import share
from kernelry.simd.tile import column_filters
from kernelry_direct.channelwise.lanes_kernel import vector_kind
from kernelry_direct.channelwise.packing_kernel import has_nan, unpack
from kernelry_direct.channelwise.rows_kernel import Row, Walk
from kernelry_direct.sliding_kernel import (
    add_to_outputs,
    clear,
    in_levels,
    input_of,
    places_backwards,
    tap_sums,
    tiles,
)


def correlate_kernel(
    target: Target, *, lanes: Any, activation: str | None, has_padding: bool, **tiling: Any
) -> KernelFunction:
    """Zero times a weight that is not finite is NaN. So with such weights, a correlation that
    `has_padding` reads all of it, and another takes care to read none."""
    walk, vector_of = Walk(**tiling), vector_kind(*lanes)

    def compute_tile(
        a: Any, row: Row, bounds: Any, first: Value, size: int, number: Value, careful: bool
    ) -> None:
        tile, vector = Tile(size, 1), vector_of(a, number)
        segments = walk.segments(a, bounds, first)
        for segment in in_levels(a, tile, segments):
            for step, load in vector.passes():
                rows = number * a.depth + segment.weights + step * segment.taps

                def read(at: int) -> Value:
                    return input_of(a, load(segment.pixel(at)))

                def weight(tap: int) -> Value:
                    values = (a.packed + (rows + tap) * target.lanes).load()
                    return select(segment.is_padding(a, tap), 0, values) if careful else values

                add_to_outputs(tile, segment.taps, walk.stride, read, weight)
        for (total,) in tile.sums:
            total.value = vector.fold(total.value)
        step = a.groups * a.filters
        y = a.y + row.pixel * step + vector.k
        places = places_backwards(tile, first, row.count, min(size, walk.sizes[-1]))
        targets = [y + place * (a.y_step[2] * step) for place in places]
        tile.finish(a, targets, vector.filters, column_filters(vector.k), activation)

    @staged
    def correlate(a: Any, task: Value) -> None:
        start, vectors = share(a.vectors, task % a.splits, a.splits)
        marks = Variable(0)
        for number in loop(a.vectors):
            marks.value |= a.not_finite[number]
        not_finite = marks.value != 0
        for row in walk.rows(a, *share(a.lines, task // a.splits, a.blocks), (start, vectors)):
            bounds = walk.point(a, row, not_finite & has_padding)
            for careful in branch(not has_padding and not_finite):
                for first, size in tiles(row.count, (1,) if careful else walk.sizes):
                    for number in loop(start, start + vectors):
                        compute_tile(a, row, bounds, first, size, number, careful)

    return lambda a, task, thread: correlate(a, task)


def weights_kernel(target: Target, *, lanes: Any, **tiling: Any) -> KernelFunction:
    """A task adds up some vectors over one part of the lines, a round of lines at a time."""
    walk, vector_of = Walk(**tiling), vector_kind(*lanes)

    def pixel_of(a: Any, row: Row, at: Value) -> Pointer:
        return a.dy + (row.pixel + at * a.y_step[2]) * (a.groups * a.filters)

    def needs_padding(a: Any, row: Row, start: Value, stop: Value) -> Value:
        """It adds nothing if dy is finite. Looking only pays where there is much padding."""
        nothing = Variable(zeros())
        for number in loop(start, select(a.much_padding != 0, stop, start)):
            for at in loop(row.count):
                for (dy,) in vector_of(a, number).unfold([pixel_of(a, row, at)]):
                    nothing.value += dy * 0
        return (a.much_padding == 0) | has_nan(nothing.value)

    def add_tile(
        a: Any, row: Row, bounds: Any, first: Value, size: int, number: Value, sums: Pointer
    ) -> None:
        vector = vector_of(a, number)
        pixels = [pixel_of(a, row, first + at) for at in range(size)]
        for dy in vector.unfold(pixels):
            for segment in walk.segments(a, bounds, first):
                for step, load in vector.passes():
                    rows = sums + (segment.weights + step * segment.taps) * target.lanes

                    def read(at: int) -> Value:
                        return load(segment.pixel(at))

                    for tap, total in tap_sums(dy, segment.taps, walk.stride, read):
                        place = rows + tap * target.lanes
                        place.store(place.load() + total)

    @staged
    def add_part(a: Any, task: Value) -> None:
        part, pitch = task // a.splits, a.depth * target.lanes
        start, vectors = share(a.vectors, task % a.splits, a.splits)
        first_line, lines = share(a.lines, part, a.parts)
        partial = a.partials + part * a.part_step
        for done in loop(0, lines, a.round):
            clear(a.sums, vectors * pitch)
            count = minimum(lines - done, a.round)
            for row in walk.rows(a, first_line + done, count, (start, vectors)):
                bounds = walk.point(a, row, needs_padding(a, row, start, start + vectors))
                for first, size in tiles(row.count, walk.sizes):
                    for at in loop(vectors):
                        add_tile(a, row, bounds, first, size, start + at, a.sums + at * pitch)
            fresh = (done == 0) & (a.first_piece != 0)
            for at in loop(vectors):
                outlined(unpack, a, start + at, a.sums + at * pitch, partial, fresh)

    return lambda a, task, thread: add_part(a, task)

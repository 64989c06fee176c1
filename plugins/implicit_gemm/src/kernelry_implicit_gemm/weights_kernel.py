"""The implicit weight gradient's kernel. Its rows are (tap, channel), and its columns filters."""

import operator
from typing import Any

from kernelry.runtime.target import Target
from kernelry.simd import (
    KernelFunction,
    Pointer,
    Tile,
    Value,
    Variable,
    loop,
    maximum,
    minimum,
    outlined,
    row_tiles,
    select,
    staged,
    when,
)
from kernelry.simd.forecast import Forecast, errands
from kernelry.simd.images import Images
from kernelry.simd.matrices import fill_progression
from kernelry.simd.memory import zeros
from kernelry.simd.weight_gradient import Block, Piece, foresee_windows, pack_or_defer, pieces
from kernelry.simd.windows import input_position, input_row, runs


def _list_inside(a: Any, x: Images, piece: Piece, tap: Value, width: int) -> Value:
    """Of the pixels at which a tap is inside x: the `a.offsets` there, the `a.places` in the
    panel (unless there is no padding), and the count."""
    line, k = divmod(tap, a.window[2])
    i, j = divmod(line, a.window[1])
    origin, listed = input_position(a, 2, 0, k), Variable(0)
    low, high = ((edge - origin + a.stride[2] - 1) // a.stride[2] for edge in (0, a.x_size[2]))
    for run in runs(piece.pixel, piece.pixels, a.y_size):
        position = input_position(a, 0, run.plane, i), input_position(a, 1, run.row, j)
        row, length = input_row(a, *position)
        start = maximum(run.column, low)
        count = minimum(run.column + run.count, high) - start
        with when((length > 0) & (count > 0)):
            offset = x.offset(run.image, row + origin + start * a.stride[2])
            fill_progression(a.offsets + listed.value, offset, a.stride[2] * x.pixel_step, count)
            if "places" in a:
                place = (run.done + start - run.column) * width
                fill_progression(a.places + listed.value, place, width, count)
            listed.value += count
    return listed.value


def _is_finite(panel: Pointer, rows: Value, vectors: int) -> Value:
    nothing = [Variable(zeros()) for _ in range(vectors)]
    for row in loop(rows):
        for total, values in zip(nothing, (panel + row * vectors * panel.lanes).load_all(vectors)):
            total.value += values * 0
    return sum((total.value for total in nothing), zeros()).reduce(operator.add) == 0


def _multiply_padding(
    a: Any, sums: Pointer, rows: Value, pixels: Value, listed: Value, width: int
) -> None:
    """Add zero times the panel's rows that are not listed, which is NaN if dy is not finite."""
    for lane in loop(0, width, sums.lanes):
        nothing, seen = Variable(zeros()), Variable(0)
        for place in loop(0, pixels * width, width):
            inside = (seen.value < listed) & (a.places[seen.value] == place)
            seen.value += inside.to("int64")
            nothing.value += select(inside, zeros(), (a.panel + place + lane).load() * 0)
        for row in loop(rows):
            at = sums + row * width + lane
            at.store(at.load() + nothing.value)


def weights_kernel(target: Target, *, height: int, vectors: int) -> KernelFunction:
    width = vectors * target.lanes

    def multiply(
        a: Any,
        x: Pointer,
        dy: Pointer,
        sums: Pointer,
        rows: Value,
        count: Value,
        first: Value,
        packing: Value,
    ) -> None:
        for some in row_tiles(rows, height):
            tile, targets = Tile(len(some), vectors), [sums + at * width for at in some]
            tile.expect(targets)
            starts = [x + at * a.x_steps[1] for at in some]
            for ahead in errands(a, count, packing & (some[0] == 0), dy, a.dy_steps[2], vectors):
                for at in loop(count):
                    ahead(at)
                    place = a.places[at] if "places" in a else at * width
                    tile.add_product([start + a.offsets[at] for start in starts], a.panel + place)
            tile.accumulate(targets, target.lanes, first)

    @staged
    def add_block(a: Any, task: Value) -> None:
        block, padded = Block(a, task), "places" in a
        stop = block.row + block.rows

        def x_from(channel: Value) -> Images:
            return Images(a.x, a.x_steps, block.group * a.channels + channel)

        def dy_from(column: Value) -> Images:
            return Images(a.dy, a.dy_steps, block.group * a.filters + column)

        def foresee_x(first: Value, count: Value) -> None:
            one_tap = block.row % a.channels + block.rows <= a.channels
            x = x_from(select(one_tap, block.row % a.channels, 0))
            foresee_windows(a, x, first, count, select(one_tap, block.rows, a.channels))

        def foresee_dy(first: Value, count: Value, column: Value, columns: Value) -> None:
            dy_from(column).foresee(Forecast(a), first, count, columns)

        for piece in pieces(a, block, width, foresee_x, foresee_dy, height):
            dy = dy_from(piece.column)
            unpacked = pack_or_defer(a, dy, piece, not padded, vectors)
            suspect = padded and ~_is_finite(a.panel, piece.pixels, vectors)
            panel = block.part + (block.group * a.panels * width + piece.column) * a.rows
            for tap in loop(block.row // a.channels, (stop - 1) // a.channels + 1):
                row = maximum(block.row, tap * a.channels)
                rows = minimum(stop, (tap + 1) * a.channels) - row
                x, sums = x_from(row - tap * a.channels), panel + row * width
                listed = _list_inside(a, x, piece, tap, width)
                source, packing = (
                    dy.start + piece.pixel * dy.pixel_step,
                    unpacked & (row == block.row),
                )
                outlined(multiply, a, x.start, source, sums, rows, listed, piece.first, packing)
                if padded:
                    with when(suspect):
                        _multiply_padding(a, sums, rows, piece.pixels, listed, width)

    return lambda a, task, thread: add_block(a, task)

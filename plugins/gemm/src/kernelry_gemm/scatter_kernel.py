"""Multiplies the weights by panels of dy's pixels, and adds each row to its plane of sums.

A box's pixels are numbered along rows of `a.pitch`, from the halo above and left of it. Those that
dy does not have are in the panels too, with any content, but are added nowhere.
"""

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
    maximum,
    minimum,
    outlined,
    row_tiles,
    select,
    splat,
    staged,
    when,
)
from kernelry.simd.forecast import Forecast
from kernelry.simd.images import Images, output_at
from kernelry.simd.matrices import copy_rows, interleave_rows, pack_rows, transpose_rows
from kernelry.simd.memory import lanes_below
from kernelry.simd.windows import lanes_within, runs


def _write_out(a: Any, dx: Pointer, top: Value, left: Value) -> None:
    """A box, from its first cell on, to a plane of dx."""
    images = Images(dx, a.dx_steps)
    together = select(images.channels_last, a.channels, 1)
    step = select(images.channels_last, 1, a.channels) * a.plane_step
    y, x = (
        (a.first_cell[i] + at) * a.stride[i + 1] - a.before[i + 1]
        for i, at in enumerate((top, left))
    )
    first, stop = maximum(x, 0), minimum(x + a.box[1] * a.stride[2], a.x_size[2])
    for c in loop(0, a.channels, together):
        for row in loop(maximum(y, 0), minimum(y + a.box[0] * a.stride[1], a.x_size[1])):
            cell, high = divmod(row - y, a.stride[1])
            sums = a.sums + (high * a.stride[2] * a.channels + c) * a.plane_step
            sums += (a.halo[0] + cell) * a.pitch + a.halo[1]
            interleave_rows(a.line, sums, step, a.stride[2] * together, a.box[1])
            copy = dx + c * images.channel_step + (row * a.x_size[2] + first) * images.pixel_step
            line = a.line + (first - x) * together
            copy_rows(copy, images.pixel_step, line, together, stop - first, together)


def _rows_reaching(a: Any, first: Value, last: Value) -> tuple[Value, Value]:
    """The start and the count of the product's rows by which some rows of pixels reach the box."""
    low, high = (
        minimum((maximum(cells, 0) * a.stride[1] + a.dilation[1] - 1) // a.dilation[1], a.window[1])
        for cells in (a.halo[0] - last, a.halo[0] + a.box[0] - first)
    )
    each = a.window[2] * a.channels
    return (a.window[1] - high) * each, (high - low) * each


def scatter_kernel(target: Target, *, height: int, vectors: int) -> KernelFunction:
    lanes, width = target.lanes, vectors * target.lanes

    def pack(a: Any, panel: Pointer, dy: Pointer, count: Value, depth: Value) -> None:
        images = Images(dy, a.dy_steps)
        with when(images.channels_last):
            transpose_rows(panel, width, dy, images.pixel_step, count, depth)
        with when(~images.channels_last):
            for whole in branch(count == width):
                if whole:
                    pack_rows(panel, dy, images.channel_step, depth, count, vectors)
                else:
                    copy_rows(panel, width, dy, images.channel_step, depth, count)

    def multiply(
        a: Any, w: Pointer, sums: Pointer, first: Value, count: Value, depth: Value, *present: Value
    ) -> None:
        for some in row_tiles(count, height):
            tile, ahead = Tile(len(some), vectors), Forecast(a).ahead(depth)
            rows = [w + a.sources[first + at] for at in some]
            for k in loop(depth):
                ahead(k)
                tile.add_product([row + k * a.filter_step for row in rows], a.panel + k * width)
            for i, totals in enumerate(tile.sums):
                with when(i == 0 or some[i] != some[i - 1]):
                    place = sums + a.places[first + some[i]]
                    parts = zip(present, place.load_all(vectors), totals)
                    place.store_all([select(m, old + new.value, old) for m, old, new in parts])

    def add_panels(
        a: Any, dy: Images, w: Pointer, pixel: Value, top: Value, left: Value, depth: Value
    ) -> None:
        """`pixel` is the first of dy's plane, and the others are where the halo begins in that."""
        low, high = maximum(-left, 0), minimum(a.y_size[2] - left, a.pitch)
        rows = minimum(a.y_size[1] - top, a.halo[0] + a.box[0])
        end = (rows - 1) * a.pitch + high
        for start in loop(maximum(-top, 0) * a.pitch + low, select(low < high, end, 0), width):
            present = [Variable(lanes_below(0)) for _ in range(vectors)]
            size, following = minimum(end - start, width), Variable(pixel)
            for run in runs(start, size, (1, rows, a.pitch)):
                column = maximum(run.column, low)
                at = run.done + column - run.column
                count = minimum(run.column + run.count, high) - column
                with when(count > 0):
                    first = pixel + (top + run.row) * a.y_size[2] + left + column
                    source = dy.start + dy.offset(*divmod(first, a.y_pixels))
                    outlined(pack, a, a.panel + at, source, count, depth)
                    following.value = first + count
                    for j, mask in enumerate(present):
                        mask.value |= lanes_within(j * lanes - at, count)
            first, count = _rows_reaching(a, start // a.pitch, (start + size - 1) // a.pitch)
            with Forecast(a).renew(depth * count // height):
                dy.foresee(Forecast(a), following.value, size, depth)
            masks = [mask.value for mask in present]
            outlined(multiply, a, w, a.sums + start, first, count, depth, *masks)

    @staged
    def add_box(a: Any, task: Value) -> None:
        rest, across = divmod(task, a.counts[1])
        rest, down = divmod(rest, a.counts[0])
        rest, plane = divmod(rest, a.x_size[0])
        image, group = divmod(rest, a.groups)
        cell = down * a.box[0], across * a.box[1]
        for at in loop(a.stride[1] * a.stride[2] * a.channels):
            bias = splat(a.bias[group * a.channels + at % a.channels])
            for place in loop(0, a.plane_step, lanes):
                (a.sums + at * a.plane_step + place).store(bias)
        top, left = (a.first_cell[i] + cell[i] - a.halo[i] for i in (0, 1))
        for tap in loop(a.window[0]):
            source, exists = output_at(a, 0, plane, tap)
            pixel = (image * a.y_size[0] + source) * a.y_size[1] * a.y_size[2]
            for k in loop(0, select(exists, a.filters, 0), a.depth):
                dy = Images(a.dy, a.dy_steps, group * a.filters + k)
                w = a.w + (group * a.filters + k) * a.filter_step + tap * a.slice_step
                add_panels(a, dy, w, pixel, top, left, minimum(a.depth, a.filters - k))
        dx = Images(a.dx, a.dx_steps, group * a.channels)
        outlined(
            _write_out, a, dx.start + dx.offset(image, plane * a.x_size[1] * a.x_size[2]), *cell
        )

    return lambda a, task, thread: add_box(a, task)

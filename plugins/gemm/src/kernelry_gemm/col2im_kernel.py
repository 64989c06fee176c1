"""Adds the products of dy with each tap's weights to a block of dx's pixels.

Where a tile spans several taps, it overhangs the ends of dx's rows. So in the scratch sums, a
margin of `span - 1` pixels lies before each row and after the last.
"""

from collections.abc import Iterator
from typing import Any

from kernelry.runtime.target import Target
from kernelry.simd import (
    KernelFunction,
    Pointer,
    Tile,
    Value,
    Variable,
    branch,
    lane_masks,
    loop,
    maximum,
    minimum,
    outlined,
    row_tiles,
    select,
    stack,
    staged,
    when,
)
from kernelry.simd.forecast import Forecast, errands
from kernelry.simd.images import Images, output_at
from kernelry.simd.matrices import copy_rows, fill_progression, pack_rows, transpose_rows
from kernelry.simd.panels import block_and_split, share
from kernelry.simd.windows import Run, input_position, runs


def _rows(a: Any, first: Value, count: Value, size: tuple[Any, ...]) -> Iterator[tuple[Run, Value]]:
    """The block's rows, and the pixel of the sums at which each starts."""
    margins = Variable(0)
    for run in runs(first, count, size):
        margins.value += a.span - 1
        yield run, run.done + margins.value


def _list_pairs(a: Any, first: Value, count: Value, line: Value, tap: Value, pitch: Value) -> Value:
    """The `a.sources` in dy from which some taps reach the block, their `a.places`, and the count.

    Neighbours in the list lie a tile's width apart, so no load waits for a part of a store. Their
    order decides the rounding, and is the same wherever the block begins.
    """
    dy, listed, (i, j) = Images(a.dy, a.dy_steps), Variable(0), divmod(line, a.window[1])
    origin, stride = input_position(a, 2, 0, tap), a.stride[2]
    for run, place in _rows(a, first, count, a.x_size):
        plane, has_plane = output_at(a, 0, run.plane, i)
        row, has_row = output_at(a, 1, run.row, j)
        with when(has_plane & has_row):
            left = run.column - origin
            low = maximum((left - a.span + stride) // stride, 0)
            high = minimum((left + run.count + stride - 1) // stride, a.y_size[2])
            for kind in loop(a.classes):
                start = low + (kind + a.classes - low % a.classes) % a.classes
                pairs = maximum((high - start + a.classes - 1) // a.classes, 0)
                source = dy.offset(run.image, (plane * a.y_size[1] + row) * a.y_size[2] + start)
                fill_progression(a.sources + listed.value, source, a.classes * dy.pixel_step, pairs)
                target, step = (place + start * stride - left) * pitch, a.classes * stride * pitch
                fill_progression(a.places + listed.value, target, step, pairs)
                listed.value += pairs
    return listed.value


def _write_out(a: Any, dx: Pointer, first: Value, count: Value, channels: Value) -> None:
    """From the scratch sums, which have their channels last."""
    images = Images(dx, a.dx_steps)
    length = select(a.span > 1, a.x_size[2], a.x_pixels)
    for run, place in _rows(a, first, count, (1, a.x_pixels // length, length)):
        target = dx + images.offset(run.image, run.row * length + run.column)
        for last in branch(images.channels_last):
            step = images.pixel_step if last else images.channel_step
            copy = copy_rows if last else transpose_rows
            copy(target, step, a.sums + place * a.pitch, a.pitch, run.count, channels)


def col2im_kernel(target: Target, *, height: int, vectors: int) -> KernelFunction:
    lanes, width = target.lanes, vectors * target.lanes

    def start_sums(
        a: Any, sums: Pointer, pitch: Value, count: Value, bias: Pointer, channels: Value
    ) -> None:
        pattern = stack(width)
        copy_rows(pattern, channels, bias, 0, a.span, channels)
        values, margins = pattern.load_all(vectors), (a.span - 1) * (count // a.x_size[2] + 2)
        for masks in lane_masks(a.span * channels, vectors):
            for pixel in loop(0, count + margins, a.span):
                for j, vector in enumerate(values):
                    (sums + pixel * pitch + j * lanes).store(vector, masks[j])

    def multiply(
        a: Any, dy: Pointer, w: Pointer, sums: Pointer, bias: Pointer, *sizes: Value
    ) -> None:
        """`fresh` sums start from the bias. A row that a tile repeats is added only once."""
        pairs, depth, columns, fresh = sizes
        for some in row_tiles(pairs, height):
            tile, targets = Tile(len(some), vectors), [sums + a.places[at] for at in some]
            tile.expect(targets)
            rows, packing = [dy + a.sources[at] for at in some], (columns == width) & (some[0] == 0)
            for ahead in errands(a, depth, packing, w, a.filter_step, vectors):
                for k in loop(depth):
                    ahead(k)
                    tile.add_product([row + k * a.dy_steps[1] for row in rows], a.panel + k * width)
            for masks in lane_masks(columns, vectors):
                for is_fresh in branch(fresh):
                    for i, (row, totals) in enumerate(zip(targets, tile.sums)):
                        before = bias if is_fresh else row
                        with when(is_fresh or i == 0 or some[i] != some[i - 1]):
                            old = [(before + j * lanes).load(m) for j, m in enumerate(masks)]
                            for j, total in enumerate(totals):
                                (row + j * lanes).store(total.value + old[j], masks[j])

    def add_panel(a: Any, block: Value, panel: Value, turn: Value, turns: Value) -> None:
        """The panel is one of a task's `turns`. A segment is the taps that one tile spans."""
        first, count = share(a.pixels, block, a.blocks)
        group, column = panel // a.panels, panel % a.panels * width
        channel, channels = group * a.channels + column, minimum(a.channels - column, width)
        dx, dy = Images(a.dx, a.dx_steps, channel), Images(a.dy, a.dy_steps, group * a.filters)
        sums, pitch, in_place = a.sums, a.pitch, a.in_place != 0
        if a.dx.dtype == sums.dtype:
            sums = (dx.start + first * dx.pixel_step).where(in_place, sums)
            pitch = select(in_place, dx.pixel_step, pitch)
        with when(a.tiled == 0):
            outlined(start_sums, a, sums, pitch, count, a.bias + channel, channels)
        per_line, chunks = (a.window[2] - 1) // a.span + 1, (a.filters - 1) // a.depth + 1
        segments = a.window[0] * a.window[1] * per_line

        def weights_of(panel: Value, segment: Value, k: Value) -> Pointer:
            tap = segment // per_line * a.window[2] + segment % per_line * a.span
            w = a.w + (panel // a.panels * a.filters + k) * a.filter_step
            return w + tap * a.channels + panel % a.panels * width

        def foresee(step: Value, columns: Value) -> None:
            """The next weights; and a share of the next panel's dx and of the next block's dy."""
            steps, forecast, wraps = segments * chunks, Forecast(a), turn + 1 == turns
            following = select(wraps, panel - turn, panel + 1)
            segment, chunk = divmod((step + 1) % steps, chunks)
            w = weights_of(select(step + 1 == steps, following, panel), segment, chunk * a.depth)
            forecast.add(w, a.filter_step, a.depth, columns)
            start, length = share(count, step, steps)
            coming = Images(a.dx, a.dx_steps, channel + (following - panel) * width)
            coming.foresee(forecast, first + start + select(wraps, count, 0), length, channels)
            start, length = share(a.batch * a.y_pixels, block + 1, a.blocks)
            skipped, length = share(length, turn * steps + step, turns * steps)
            with when(dy.channels_last & (block + 1 < a.blocks)):
                dy.foresee(forecast, start + skipped, length, a.filters)

        for segment in loop(segments):
            line, tap = segment // per_line, segment % per_line * a.span
            pairs = _list_pairs(a, first, count, line, tap, pitch)
            columns = minimum(a.span, a.window[2] - tap) * channels
            for chunk in loop(select(pairs > 0, chunks, 0)):
                k = chunk * a.depth
                depth, fresh = minimum(a.depth, a.filters - k), (a.tiled != 0) & (k == 0)
                w = weights_of(panel, segment, k)
                with when(columns < width):
                    pack_rows(a.panel, w, a.filter_step, depth, columns, vectors)
                with Forecast(a).renew(depth * pairs // height):
                    foresee(segment * chunks + chunk, columns)
                source, sizes = dy.start + k * dy.channel_step, (pairs, depth, columns, fresh)
                outlined(multiply, a, source, w, sums, a.bias + channel, *sizes)
        with when(~in_place):
            outlined(_write_out, a, dx.start, first, count, channels)

    @staged
    def add_block(a: Any, task: Value) -> None:
        block, split = block_and_split(a, task)
        first_panel, panels = share(a.groups * a.panels, split, a.splits)
        for turn in loop(panels):
            add_panel(a, block, first_panel + turn, turn, panels)

    return lambda a, task, thread: add_block(a, task)

"""The two kernels. Either is a gather, so no two tasks add to one element."""

import functools
import operator
from typing import Any

from kernelry.runtime.target import Target
from kernelry.simd import KernelFunction, Pointer, Value, Variable, branch, outlined, staged, when
from kernelry_resampling.blending import Levels, Line, Tile, blend
from kernelry_resampling.permuting import fill_tables, permute_band
from kernelry_resampling.taps import Style


def channels_kernel(target: Target, **options: Any) -> KernelFunction:
    style = Style(target.dtype, target.lanes, **options)

    @staged
    def blend_pixels(a: Any, task: Value) -> None:
        tile = Tile(a, style, task)
        for piece, source, levels in tile.lines():
            blend(style, source + tile.start, levels, piece, tile.length)

    return lambda a, task, thread: blend_pixels(a, task)


def rows_kernel(target: Target, *, width: int, **options: Any) -> KernelFunction:
    """Blends a band of rows before it permutes them: a load from two recent stores would stall."""
    style = Style(target.dtype, target.lanes, **options)

    def blended(a: Any, source: Line, levels: Levels, room: Pointer, length: Value) -> Value:
        """The address of the row. A lone one stays where it is, unless it is near the end."""
        lone = style.dense_source and a.source.dtype == room.dtype and (style.copies or not levels)
        row = source.start + sum(at for taps in levels for at, _ in taps) if lone else room
        stays: Any = lone and (row + a.pitch).address <= (a.source + a.source_end).address
        for as_it_is in branch(stays):
            if not as_it_is:
                blend(style, source, levels, Line(room, 1, spare=True), length)
        return (row.where(stays, room) if lone else room).address

    def reaches_nothing(levels: Any) -> Value | bool:
        """Most rows do, in the gradient of a steep reduction."""
        counts = [taps.count == 0 for taps in levels if style.backward]
        return functools.reduce(operator.or_, counts) if counts else False

    @staged
    def resample_rows(a: Any, task: Value) -> None:
        tile = Tile(a, style, task)
        start, length = fill_tables(a, style, tile.start, tile.length)
        waiting, left = Variable(0), Variable(tile.line_count)
        for piece, source, levels in tile.lines():
            for empty in branch(reaches_nothing(levels)):
                if empty:
                    blend(style, source, [[]], piece, tile.length)
                    continue
                pair, room = a.addresses + 2 * waiting.value, a.blends + waiting.value * a.pitch
                pair[0] = blended(a, source + start, levels, room, length)
                pair[1] = piece.start.address
                waiting.value += 1
            left.value -= 1
            with when((waiting.value == a.band) | (left.value == 0)):
                stage = functools.partial(permute_band, style, width)
                outlined(stage, a, waiting.value, tile.length)
                waiting.value = 0

    return lambda a, task, thread: resample_rows(a, task)

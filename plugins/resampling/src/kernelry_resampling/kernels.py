"""The two kernels. Either is a gather, so no two tasks add to one element."""

import functools
from typing import Any

from kernelry.runtime.target import Target
from kernelry.simd import KernelFunction, Pointer, Value, Variable, branch, staged, when
from kernelry.simd.nests import store_along
from kernelry_resampling.blending import Tile
from kernelry_resampling.permuting import Permuter
from kernelry_resampling.taps import Style


def channels_kernel(target: Target, **options: Any) -> KernelFunction:
    style = Style(**options)

    @staged
    def blend_pixels(a: Any, task: Value) -> None:
        tile = Tile(a, style, task)

        def store(piece: Pointer, at: Value, vector: Value, count: Value | None) -> None:
            store_along(piece + at * tile.target_stride, tile.target_stride, vector, count)

        for piece, plane, levels in tile.lines():
            source = plane + tile.start * tile.source_stride
            tile.blend(source, levels, tile.length, functools.partial(store, piece))

    return lambda a, task, thread: blend_pixels(a, task)


def rows_kernel(target: Target, **options: Any) -> KernelFunction:
    """Blends a band of rows before it permutes them: a load from two recent stores would stall."""
    style = Style(**options)

    def store(blend: Pointer, at: Value, vector: Value, count: Value | None) -> None:
        (blend + at).store(vector)

    def in_reach(a: Any, row: Pointer) -> Value | bool:
        """Whether a row needs no copy, and no window of it goes beyond the source's end."""
        return (row + a.pitch).address <= (a.source + a.source_end).address

    @staged
    def resample_rows(a: Any, task: Value) -> None:
        tile = Tile(a, style, task)
        permuter = Permuter(a, style, tile)
        waiting, left = Variable(0), Variable(tile.line_count)
        usable = style.dense_source and a.source.dtype == a.blends.dtype
        usable &= style.copies or not style.rank
        for piece, plane, levels in tile.lines():
            source = plane + permuter.start * tile.source_stride
            pair, blend = a.addresses + 2 * waiting.value, a.blends + waiting.value * a.pitch
            row = source + sum(offset for taps in levels for offset, _ in taps) if usable else blend
            for as_it_is in branch(usable and in_reach(a, row)):
                if not as_it_is:
                    tile.blend(source, levels, permuter.length, functools.partial(store, blend))
                pair[0] = (row if as_it_is else blend).address
            pair[1] = piece.address
            waiting.value, left.value = waiting.value + 1, left.value - 1
            with when((waiting.value == a.band) | (left.value == 0)):
                permuter.resample(waiting.value)
                waiting.value = 0

    return lambda a, task, thread: resample_rows(a, task)

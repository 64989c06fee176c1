"""The implicit product's kernel."""

from collections.abc import Sequence
from typing import Any

from kernelry.runtime.target import Target
from kernelry.simd import KernelFunction, Pointer, Value, loop, splat, staged
from kernelry.simd.panels import block_and_split, multiply_panels, share
from kernelry.simd.windows import input_position, point_at_pixels, runs, window_rows, x_zero


def indirect_kernel(target: Target, *, padded: bool, **tile: Any) -> KernelFunction:
    @staged
    def convolve(a: Any, task: Value) -> None:
        block, split = block_and_split(a, task)
        first, count = share(a.pixels, block, a.blocks)
        for run in runs(first, count, a.y_size):
            for line, row, width in window_rows(a, run):
                for tap in loop(a.window[2]):
                    table = a.addresses + (line * a.window[2] + tap) * a.pitch + run.done
                    column = input_position(a, 2, run.column, tap)
                    point_at_pixels(a, table, row, width, column, a.stride[2], run.count)

        def locate(tap: Value, pixels: Sequence[Value]) -> list[Pointer]:
            table = a.addresses + tap * a.pitch
            return [Pointer.at(table[pixel], a.x.dtype) for pixel in pixels]

        if "x_zero" in a:
            for at in loop(0, a.groups * a.channels, target.lanes):
                (a.zeros + at).store(splat(a.x_zero[0]))
        padding = a.zeros if padded else None
        multiply_panels(
            a, locate, first, count, split, padding=padding, zero_point=x_zero(a), **tile
        )

    return lambda a, task, thread: convolve(a, task)

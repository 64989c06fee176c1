"""Multiplies a matrix with a row for each pixel by the packed weights."""

from collections.abc import Sequence
from typing import Any

from kernelry.runtime.target import Target
from kernelry.simd import (
    KernelFunction,
    Pointer,
    Value,
    loop,
    staged,
)
from kernelry.simd.memory import lanes_below
from kernelry.simd.panels import block_and_split, multiply_panels, share
from kernelry.simd.windows import PaddedRun, input_position, runs, window_rows, x_zero


def _multiply_rows(
    a: Any, matrix: Pointer, first: Value, count: Value, split: Value, **tile: Any
) -> None:
    def locate(_: Value, pixels: Sequence[Value]) -> list[Pointer]:
        return [matrix + pixel * (a.groups * a.run) for pixel in pixels]

    multiply_panels(a, locate, first, count, split, **tile)


def pointwise_kernel(target: Target, **tile: Any) -> KernelFunction:
    @staged
    def convolve(a: Any, task: Value) -> None:
        block, split = block_and_split(a, task)
        first, count = share(a.pixels, block, a.blocks)
        _multiply_rows(
            a, a.x + first * a.groups * a.run, first, count, split, zero_point=x_zero(a), **tile
        )

    return lambda a, task, thread: convolve(a, task)


def _unfold_pixels(a: Any, first: Value, count: Value) -> None:
    """Fill `a.windows`, [pixel][group][tap][channel], with `a.copied_taps` taps at a time."""
    pixel_step, length = a.groups * a.channels, a.copied_taps * a.channels
    for run in runs(first, count, a.y_size):
        for line, row, width in window_rows(a, run):
            for tap in loop(0, a.window[2], a.copied_taps):
                for piece in loop(run.count * a.groups):
                    pixel, group = divmod(piece, a.groups)
                    start = input_position(a, 2, run.column + pixel, tap) * pixel_step
                    start += group * a.channels
                    window = a.windows + (run.done * a.groups + piece) * a.run
                    window += (line * a.window[2] + tap) * a.channels
                    for at in loop(0, length, a.x.lanes):
                        values = PaddedRun(start + at, 1, width * pixel_step, 1)
                        mask = lanes_below(length - at)
                        (window + at).store(values.load(a.x + row * pixel_step, x_zero(a)), mask)


def im2col_kernel(target: Target, **tile: Any) -> KernelFunction:
    @staged
    def convolve(a: Any, task: Value) -> None:
        block, split = block_and_split(a, task)
        first, count = share(a.pixels, block, a.blocks)
        _unfold_pixels(a, first, count)
        _multiply_rows(a, a.windows, first, count, split, **tile)

    return lambda a, task, thread: convolve(a, task)

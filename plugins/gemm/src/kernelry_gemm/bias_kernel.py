"""Sums a block of dy's channels over one part of the pixels."""

import operator
from typing import Any

from kernelry.runtime.target import Target
from kernelry.simd import (
    KernelFunction,
    Pointer,
    Value,
    Variable,
    branch,
    loop,
    minimum,
    staged,
)
from kernelry.simd.images import Images
from kernelry.simd.matrices import streaming_masks
from kernelry.simd.memory import Mask, lanes_below, zeros
from kernelry.simd.panels import share

_ROWS = 16  # summed in registers: few enough streams for the hardware to follow
_RUN = 64  # likewise, along a plane


def _column_sums(start: Pointer, step: Value | int, rows: Value, masks: list[Mask]) -> list[Value]:
    sums = [Variable(zeros()) for _ in masks]
    for row in loop(rows):
        for j, total in enumerate(sums):
            total.value += (start + row * step + j * start.lanes).load(masks[j])
    return [total.value for total in sums]


def bias_kernel(target: Target, *, vectors: int) -> KernelFunction:
    lanes, width = target.lanes, vectors * target.lanes

    def add_pixels(a: Any, start: Pointer, pixels: Value, channels: Value) -> None:
        """With few channels, `a.folded` pixels make one row."""
        step, (rows, rest) = a.folded * a.channels, divmod(pixels, a.folded)
        for row in loop(0, rows, _ROWS):
            for at in loop(0, a.folded * channels, width):
                for masks in streaming_masks(a.folded * channels - at, vectors, lanes):
                    sums = _column_sums(
                        start + row * step + at, step, minimum(rows - row, _ROWS), masks
                    )
                    for j, vector in enumerate(sums):
                        total = a.totals + at + j * lanes
                        total.store(total.load(lanes_below(lanes)) + vector.to("float64"))
        for at in loop(rest * channels):
            a.totals[at] += start[rows * step + at].to("float64")
        for at in loop(channels, a.folded * channels):
            a.totals[at % channels] += a.totals[at]

    def sum_plane(start: Pointer, count: Value) -> Value:
        total, rows = Variable(zeros().to("float64")), count // width
        for row in loop(0, rows, _RUN):
            sums = _column_sums(
                start + row * width, width, minimum(rows - row, _RUN), [None] * vectors
            )
            total.value += sum(sums[1:], sums[0]).to("float64")
        rest = Variable(zeros())
        for at in loop(rows * width, count, lanes):
            for (mask,) in streaming_masks(count - at, 1, lanes):
                rest.value += (start + at).load(mask)
        return (total.value + rest.value.to("float64")).reduce(operator.add)

    @staged
    def add_block(a: Any, task: Value) -> None:
        part, channel = task // a.blocks, task % a.blocks * a.block
        dy, channels = Images(a.dy, a.dy_steps, channel), minimum(a.block, a.channels - channel)
        for at in loop(a.folded * a.block + width):
            a.totals[at] = 0.0
        for run, offset in dy.stretches(*share(a.pixels, part, a.parts)):
            for last in branch(dy.channels_last):
                if last:
                    add_pixels(a, dy.start + offset, run.count, channels)
                else:
                    for c in loop(channels):
                        a.totals[c] += sum_plane(dy.start + offset + c * dy.channel_step, run.count)
        for c in loop(channels):
            a.partials[part * a.part_step + channel + c] = a.totals[c]

    return lambda a, task, thread: add_block(a, task)

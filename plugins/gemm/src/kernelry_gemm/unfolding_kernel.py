"""The weight gradient's kernels that copy the windows of x into its panels."""

from typing import Any

from kernelry.runtime.target import Target
from kernelry.simd import (
    KernelFunction,
    Pointer,
    Value,
    branch,
    loop,
    maximum,
    minimum,
    select,
    when,
)
from kernelry.simd.matrices import pack_columns
from kernelry.simd.memory import lanes_below
from kernelry.simd.weight_gradient import foresee_windows
from kernelry.simd.windows import PaddedRun, input_position, input_row, lanes_within, runs
from kernelry_gemm.weights_kernel import Loops, float_loops, x_from


def _foresee_windows(
    a: Any, group: Value, first: Value, count: Value, column: Value, columns: Value
) -> None:
    """Later taps find most of their pixels in cache."""
    one_tap = column % a.channels + columns <= a.channels
    with when((column < a.channels) | (column % (a.window[2] * a.channels) < a.channels)):
        x = x_from(a, group, select(one_tap, column % a.channels, 0))
        foresee_windows(a, x, first, count, select(one_tap, columns, a.channels))


def pixels_kernel(
    target: Target, *, vectors: int, loops: Loops = float_loops, **tile: Any
) -> KernelFunction:
    """For x and dw with their channels last."""
    width = vectors * target.lanes

    def copy_run(panel: Pointer, row: Pointer, size: int, room: Value, *run: Value) -> None:
        """For each pixel, `size` values from a row that is zero from its `end` on.

        Where fewer are wanted, the next segment overwrites the others, unless there is no `room`.
        """
        (start, step, end, count), lanes = run, row.lanes
        for roomy in branch(size > lanes or room >= lanes):
            for pixel in loop(count):
                first = start + pixel * step
                for inside in branch((first >= 0) & (first + size <= end)):
                    for at in range(0, size, lanes):
                        mask = None if inside else lanes_within(first + at, end, lanes)
                        values, copy = (row + first + at).load(mask), panel + pixel * width + at
                        copy.store(values, None if roomy else lanes_below(room, lanes))

    def pack(a: Any, group: Value, first: Value, count: Value, column: Value, n: Value) -> None:
        x, length = x_from(a, group), a.copied_taps * a.channels
        for segment in loop(column // length, (column + n - 1) // length + 1):
            line, k = divmod(segment * a.copied_taps, a.window[2])
            i, j = divmod(line, a.window[1])
            low = maximum(segment * length, column) - column
            high = minimum((segment + 1) * length - column, n)
            for run in runs(first, count, a.y_size):
                position = input_position(a, 0, run.plane, i), input_position(a, 1, run.row, j)
                pixel, pixels = input_row(a, *position)
                row, panel = x.start + x.offset(run.image, pixel), a.panel + run.done * width
                start = input_position(a, 2, run.column, k) * x.pixel_step
                start += column - segment * length
                # `row` starts at the group's first channel.
                end = pixels * x.pixel_step - group * a.channels
                rest = a.stride[2] * x.pixel_step, end, run.count
                for whole in branch(width % row.lanes == 0 and high - low == width):
                    size = width if whole else row.lanes
                    for at in loop(low, high, size):
                        copy_run(panel + at, row, size, width - at, start + at, *rest)

    return loops(target, pack, _foresee_windows, vectors=vectors, **tile)


def planes_kernel(
    target: Target, *, vectors: int, stride: int, loops: Loops = float_loops, **tile: Any
) -> KernelFunction:
    """For the other layouts: unfolds a row for each column, and transposes those."""

    def pack(a: Any, group: Value, first: Value, count: Value, column: Value, n: Value) -> None:
        for lead in loop(minimum(a.period, n)):  # Columns that are a period apart share a tap.
            x = x_from(a, group, (column + lead) // a.w_steps[0] % a.channels)
            line, k = divmod((column + lead) // a.w_steps[1], a.window[2])
            i, j = divmod(line % (a.window[0] * a.window[1]), a.window[1])
            channels = (n - lead + a.period - 1) // a.period
            for run in runs(first, count, a.y_size):
                position = input_position(a, 0, run.plane, i), input_position(a, 1, run.row, j)
                pixel, pixels = input_row(a, *position)
                row = x.start + x.offset(run.image, pixel)
                for at in loop(0, run.count, target.lanes):
                    along = input_position(a, 2, run.column + at, k), a.stride[2], pixels
                    start, step, end = (value * x.pixel_step for value in along)
                    values = PaddedRun(start, step, end, stride)
                    copy = a.unfolded + lead * a.pitch + run.done + at
                    for c in loop(channels):
                        (copy + c * a.period * a.pitch).store(values.load(row + c * x.channel_step))
        pack_columns(a.panel, a.unfolded, a.pitch, count, n, vectors)

    return loops(target, pack, _foresee_windows, vectors=vectors, **tile)

"""The kernels around the phases of a data gradient. `planning.phases` says what those are."""

import functools
import operator
from typing import Any

from kernelry.runtime.target import Target
from kernelry.simd.control import Variable, branch, loop, when
from kernelry.simd.memory import Pointer, lane_masks, lanes_below, zeros
from kernelry.simd.staging import KernelFunction, staged
from kernelry.simd.transpose import load_columns, some_of
from kernelry.simd.values import Value, minimum, select, splat
from kernelry.simd.windows import runs


def report_weights(a: Any, not_finite: Value) -> None:
    """The last of `a.tasks` to report sets `a.not_finite` to whether any of them met such."""
    with when(not_finite):
        a.tally.atomic("add", 1)
    with when((a.tally + 1).atomic("add", 1) == a.tasks - 1):
        a.not_finite[0] = a.tally[0]


def flip_kernel(target: Target, *, one_by_one: bool) -> KernelFunction:
    """Transposes each group's filters; `places` has a start and a step by group for each row."""

    def place(a: Any, group: Value, at: Value) -> Pointer:
        return a.flipped + (a.places[2 * at] + group * a.places[2 * at + 1])

    def copy_values(a: Any, groups: Any, start: Value, stop: Value) -> Value:
        nothing = Variable(zeros().reduce(operator.add))
        for at in loop(start, stop):
            for k in loop(a.filters):
                source, copy = a.w + k * a.depth + at, a.flipped + a.places[2 * at] + k
                step = a.places[2 * at + 1]
                for group in loop(*groups):
                    copy[group * step] = value = source[group * a.filters * a.depth]
                    nothing.value = select(value * 0 == 0, nothing.value, value * 0)
        return nothing.value

    def copy_squares(a: Any, groups: Any, start: Value, stop: Value) -> Value:
        nothing = Variable(zeros())
        for group in loop(*groups):
            for k in loop(0, a.filters, target.lanes):
                source, rows = a.w + (group * a.filters + k) * a.depth, a.filters - k
                for at in loop(start, stop, target.lanes):
                    inside, ahead = lanes_below(stop - at), target.lanes * a.depth
                    columns = load_columns(source + at, a.depth, rows, inside, ahead)
                    nothing.value += functools.reduce(operator.add, columns) * 0
                    for (mask,) in lane_masks(rows):
                        for i, vector in some_of(columns, stop - at):
                            (place(a, group, at + i) + k).store(vector, mask)
        return nothing.value.reduce(operator.add)

    @staged
    def flip(a: Any, task: Value) -> None:
        share, block = divmod(task, (a.depth + a.block - 1) // a.block)
        groups = share * a.task_groups, minimum((share + 1) * a.task_groups, a.groups)
        start, copy = block * a.block, copy_values if one_by_one else copy_squares
        report_weights(a, copy(a, groups, start, minimum(start + a.block, a.depth)) != 0)

    return lambda a, task, thread: flip(a, task)


def interleave_kernel(target: Target, *, planar: bool) -> KernelFunction:
    """A task is a span of some rows of dx. A phase that no tap reaches gets just the bias."""
    lanes = target.lanes

    def copy_pixels(a: Any, dx: Pointer, source: Pointer, step: Value, count: Value) -> None:
        for pixel in loop(count):
            copy, values = dx + pixel * a.stride[2] * a.values, source + pixel * step
            if planar:
                copy[0] = values[0]
                continue
            for c in loop(0, a.values - lanes + 1, lanes):
                (copy + c).store((values + c).load())
            with when(a.values % lanes > 0):
                c, mask = a.values // lanes * lanes, lanes_below(a.values % lanes)
                (copy + c).store((values + c).load(mask), mask)

    def zip_pixels(dx: Pointer, sources: list[tuple[Pointer, Value]], count: Value) -> None:
        for at in loop(0, count, 2 * lanes):
            even, odd = (
                select(
                    step > 0,
                    (source + at // 2).load(lanes_below(step * (count - at + 1 - phase) // 2)),
                    splat(source[0]),
                )
                for phase, (source, step) in enumerate(sources)
            )
            for half in (0, lanes):
                order = [(half + lane) // 2 + lane % 2 * lanes for lane in range(lanes)]
                (dx + at + half).store(even.shuffle(order, odd), lanes_below(count - at - half))

    def copy_row(a: Any, sheet: Value, plane: Value, row: Value, first: Value) -> None:
        (i, depth_phase), (j, row_phase) = divmod(plane, a.stride[0]), divmod(row, a.stride[1])
        sources = a.sources + 4 * (depth_phase * a.counts[1] + row_phase) * a.counts[2]
        bias, count = a.bias + sheet % a.sheets, minimum(a.size[2] - first, a.span)
        dx = (
            a.dx + sheet * a.sheet_step + ((plane * a.size[1] + row) * a.size[2] + first) * a.values
        )

        def source_of(phase: Value | int) -> tuple[Pointer, Value]:
            """The phase's first pixel here, and the step to the next."""
            start, *steps = (sources[4 * phase + at] for at in range(4))
            pixel = sheet * steps[0] + i * steps[1] + j * steps[2] + first // a.stride[2]
            source = a.phases + start + pixel * a.values
            return source.where(start >= 0, bias), select(start >= 0, a.values, 0)

        for paired in branch(planar and (a.stride[2] == 2) & (count > 1)):
            if paired:
                zip_pixels(dx, [source_of(0), source_of(1)], count)
            else:
                for phase in loop(minimum(a.counts[2], count)):
                    pixels = (count - phase + a.stride[2] - 1) // a.stride[2]
                    copy_pixels(a, dx + phase * a.values, *source_of(phase), pixels)

    @staged
    def interleave(a: Any, task: Value) -> None:
        share, span = divmod(task, a.spans)
        first = share * a.task_rows
        for run in runs(first, minimum(a.rows - first, a.task_rows), (1, *a.size[:2])):
            for row in loop(run.column, run.column + run.count):
                copy_row(a, run.image, run.row, row, span * a.span)

    return lambda a, task, thread: interleave(a, task)

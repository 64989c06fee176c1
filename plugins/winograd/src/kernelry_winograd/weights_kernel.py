"""Transforms a panel's weights, for some channels and a point at a time, into [depth][filter].

The matrices are arguments, so that one kernel packs for all tile sizes.
"""

from collections.abc import Iterator
from typing import Any

from kernelry.runtime.target import Target
from kernelry.simd import KernelFunction, Pointer, Value, fma, loop, minimum, select, staged, when
from kernelry.simd.memory import lanes_below, zeros
from kernelry.simd.prefetch import Wishes
from kernelry.simd.survey import Survey
from kernelry.simd.transpose import load_columns, some_of

Vectors = Iterator[tuple[Value, Value]]
"""Each one's place and value."""


def _mix(source: Pointer, step: Value, factors: Pointer, terms: int, count: Value) -> Vectors:
    """The sum of `terms` arrays that are `step` apart, times their factors."""
    first, *others = (factors[term] for term in range(terms))
    for at in loop(0, count, source.lanes):
        vector, *more = (source + at).load_all(terms, step)
        total = vector * first
        for vector, factor in zip(more, others):
            total = fma(vector, factor, total)
        yield at, total


def gather_taps(a: Any, panel: Value, first: Value, channels: Value, survey: Survey) -> None:
    """Fill `a.slots`, which is [tap of a piece][depth][filter], a square of w at a time."""
    lanes, taps, taps_first = a.w.lanes, a.window_taps, a.taps_first != 0
    group, k = panel // a.panels, panel % a.panels * a.width
    with when(a.short_pieces != 0):
        for at in loop(0, a.short_pieces, lanes):
            (a.slots + at).store(zeros())
    for c in loop(first, first + channels, lanes):
        some = minimum(a.channels - c, lanes)
        places = a.places + select(some == lanes, 0, taps * lanes)
        for lane in loop(0, a.width, lanes):
            row, real = minimum(k + lane, a.filters - 1), lanes_below(a.filters - k - lane)
            slots = a.slots + (c - first) * a.pieces * a.width + lane
            for square in loop(taps):
                start = select(taps_first, square * a.channels + c, c * taps + square * lanes)
                count = select(taps_first, some, some * taps - square * lanes)
                offset = (group * a.filters + row) * a.channels * taps + start
                mask, following = lanes_below(count), select(taps_first, lanes, lanes * taps)
                with when(count > 0):
                    columns = load_columns(
                        a.w + offset, a.channels * taps, a.filters - row, mask, following
                    )
                    survey.see([select(real, vector, 0) for vector in columns], offset)
                    for column, vector in some_of(columns, count):
                        (slots + (places + square * lanes)[column]).store(vector)


def wish_taps(a: Any, panel: Value, first: Value, channels: Value) -> None:
    """For what `gather_taps` reads."""
    taps, taps_first = a.window_taps, a.taps_first != 0
    k = panel // a.panels * a.filters + panel % a.panels * a.width
    rows, run = select(taps_first, taps, 1), select(taps_first, 1, taps)
    for row in loop(k * rows, (k + a.width) * rows):
        Wishes(a).add(a.w + (row * a.channels + first) * run, channels * run)


def transform_point(a: Any, taps: tuple[int, int], point: Value, depth: Value) -> Vectors:
    """From `a.slots`. The points must come in order: those of a column share `a.halves`."""
    count, step = depth * a.width, a.slot_step
    if 1 in taps:
        factors = a.across if taps[0] == 1 else a.down
        return _mix(a.slots, step, factors + point * max(taps), max(taps), count)
    j, i = divmod(point, a.inputs[0])
    with when(i == 0):
        for row in loop(taps[0]):
            slots, factors = a.slots + row * taps[1] * step, a.across + j * taps[1]
            for at, total in _mix(slots, step, factors, taps[1], count):
                (a.halves + row * step + at).store(total)
    return _mix(a.halves, step, a.down + i * taps[0], taps[0], count)


def weights_kernel(target: Target, *, taps: tuple[int, int]) -> KernelFunction:
    """Packs [panel][point][depth][filter]. A task is one panel and one vector of channels."""

    @staged
    def pack(a: Any, task: Value) -> None:
        panel, c = task // a.chunks, task % a.chunks * target.lanes
        channels, survey = minimum(a.channels - c, target.lanes), Survey(a.tally, a.sample_rate)
        gather_taps(a, panel, c, channels, survey)
        points, row = a.inputs[0] * a.inputs[1], a.pieces * a.width
        for point in loop(points):
            packed = a.packed + ((panel * points + point) * a.channels + c) * row
            for at, total in transform_point(a, taps, point, channels * a.pieces):
                (packed + at).store(total)
                (packed + at + a.channels * row).prefetch()  # the next point's
        survey.report(True, a.tasks, 1, a.unfit)

    return lambda a, task, thread: pack(a, task)

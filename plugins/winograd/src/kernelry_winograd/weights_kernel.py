"""Transforms the weights into panels: [panel][point][channel][filters side by side].

The matrices are arguments, so that one kernel serves all tile sizes.
"""

from collections.abc import Iterator
from typing import Any

from kernelry.runtime.target import Target
from kernelry.simd import KernelFunction, Pointer, Value, fma, loop, minimum, select, staged
from kernelry.simd.memory import lanes_below
from kernelry.simd.survey import Survey
from kernelry.simd.transpose import load_columns, some_of


def _mix(
    source: Pointer, step: Value, factors: Pointer, terms: int, count: Value
) -> Iterator[tuple[Value, Value]]:
    """Each vector's place and sum, of `terms` arrays that are `step` apart, times their factors."""
    first, *others = (factors[term] for term in range(terms))
    for at in loop(0, count, source.lanes):
        vector, *more = (source + at).load_all(terms, step)
        total = vector * first
        for vector, factor in zip(more, others):
            total = fma(vector, factor, total)
        yield at, total


def weights_kernel(target: Target, *, window: tuple[int, int]) -> KernelFunction:
    lanes, taps = target.lanes, window[0] * window[1]

    def gather_taps(a: Any, k: Value, c: Value, channels: Value, survey: Survey) -> None:
        """Fill `a.taps`, [tap][channel][filter], a square of w at a time."""
        taps_first = a.taps_first != 0
        for lane in loop(0, a.width, lanes):
            row = minimum(k + lane, a.filters - 1)
            for square in loop(taps):
                start = select(taps_first, square * a.channels + c, c * taps + square * lanes)
                count = select(taps_first, channels, channels * taps - square * lanes)
                source = a.w + row * a.channels * taps + start
                mask, following = lanes_below(count), select(taps_first, lanes, lanes * taps)
                columns = load_columns(source, a.channels * taps, a.filters - row, mask, following)
                real = lanes_below(a.filters - k - lane)
                number = (k + lane) * a.channels * taps + start
                survey.see([select(real, vector, 0) for vector in columns], number)
                for at, vector in some_of(columns, count):
                    (a.taps + lane + (a.places + square * lanes)[at]).store(vector)

    @staged
    def transform(a: Any, task: Value) -> None:
        """One panel's weights for one vector of channels."""
        panel, c = task // a.chunks, task % a.chunks * lanes
        channels, survey = minimum(a.channels - c, lanes), Survey(a.tally, a.sample_rate)
        gather_taps(a, panel * a.width, c, channels, survey)
        step, count = lanes * a.width, channels * a.width
        for i in loop(a.inputs[0]):
            down = a.down + i * window[0]
            for j in loop(window[1]):
                for at, total in _mix(a.taps + j * step, window[1] * step, down, window[0], count):
                    (a.halves + j * step + at).store(total)
            for j in loop(a.inputs[1]):
                point = (panel * a.inputs[0] + i) * a.inputs[1] + j
                packed = a.packed + (point * a.channels + c) * a.width
                for at, total in _mix(a.halves, step, a.across + j * window[1], window[1], count):
                    (packed + at).store(total)
                    (packed + at + a.channels * a.width).prefetch()  # the next point's
        survey.report(True, a.tasks, 1, a.unfit)

    return lambda a, task, thread: transform(a, task)

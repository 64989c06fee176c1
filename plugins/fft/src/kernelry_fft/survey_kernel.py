"""Surveys a whole operand before any of it is transformed."""

from collections.abc import Callable
from typing import Any

from kernelry.runtime.target import Target
from kernelry.simd import KernelFunction, Value, Variable, loop, minimum, select, staged
from kernelry.simd.memory import lanes_below
from kernelry.simd.survey import GradientSurvey, Survey

_VECTORS = 4  # that are counted or not together
_GAP = 7  # empty octaves; 10,000 times the mean of normal weights leaves ten


class FilterSurvey(Survey):
    """A Gaussian or a sinc may be mostly tiny tails, but its values lead up to the peak. The peak
    is then what all its outputs are measured by. Only weights beyond a gap are outliers."""

    def stands_out(
        self, count: Callable[[Value], Value], largest: Value, repeats: Value | int
    ) -> Value:
        total, below_gap, empty = Variable(0), Variable(0), Variable(0)
        for octave in loop(1, largest + 1):
            below_gap.value = select(empty.value >= _GAP, total.value, below_gap.value)
            empty.value = select(count(octave) == 0, empty.value + 1, 0)
            total.value += count(octave)
        isolated = 3 * (total.value - below_gap.value - repeats) < total.value
        return isolated & (below_gap.value > 0) & super().stands_out(count, largest, repeats)


_SURVEYS: dict[str, Callable[[Any], Survey]] = {
    "x": lambda a: Survey(a.tally, a.sample_rate),
    "w": lambda a: FilterSurvey(a.tally, a.sample_rate),
    "dy": lambda a: GradientSurvey(a.tally, a.sample_rate, a.channels),
}


def survey_kernel(target: Target, *, operand: str) -> KernelFunction:
    run = _VECTORS * target.lanes

    @staged
    def survey_block(a: Any, task: Value) -> None:
        survey, start = _SURVEYS[operand](a), task * a.block
        stop = minimum(start + a.block, a.size)
        whole = stop - (stop - start) % run
        for at in loop(start, whole, run):
            survey.see((a.values + at).load_all(_VECTORS), at // run)
        for at in loop(whole, stop, target.lanes):
            survey.see([(a.values + at).load(lanes_below(stop - at))], at // run)
        survey.report(True, a.tasks, 1, a.unfit)

    return lambda a, task, thread: survey_block(a, task)

"""Surveys a whole operand before any of it is transformed."""

from collections.abc import Callable
from typing import Any

from kernelry.runtime.target import Target
from kernelry.simd import KernelFunction, Value, loop, minimum, staged
from kernelry.simd.memory import lanes_below
from kernelry.simd.survey import GradientSurvey, Survey, TaperSurvey

_VECTORS = 4  # that are counted or not together

_SURVEYS: dict[str, Callable[[Any], Survey]] = {
    "x": lambda a: Survey(a.tally, a.sample_rate),
    "w": lambda a: TaperSurvey(a.tally, a.sample_rate),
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

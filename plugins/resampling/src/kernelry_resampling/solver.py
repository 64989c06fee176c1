"""A method of resampling as a solver."""

from kernelry.problems.resampling import Resampling
from kernelry.solvers import Context, Solution, Verdict, hookimpl
from kernelry_resampling.axes import Gather
from kernelry_resampling.plan import Plan


class Resampler:
    """One method, in one direction."""

    extras = ("strides",)

    def __init__(self, plan: type[Plan], suffix: str) -> None:
        self.name, self.primitive = f"resampling.{plan.method}{suffix}", f"resample{suffix}"
        self._plan = plan

    @hookimpl
    def is_applicable(self, problem: Resampling) -> Verdict:
        return self._plan.accepts(Gather.of(problem))

    @hookimpl
    def estimate_seconds(self, problem: Resampling, context: Context) -> float:
        return self._plan(problem, context).seconds()

    @hookimpl
    def get_solution(self, problem: Resampling, context: Context) -> Solution:
        return Solution([self._plan(problem, context).step()])

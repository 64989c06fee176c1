"""Two ways to lay vectors over a gather. Each serves resampling and its gradient."""

from typing import ClassVar

from kernelry.problems.resampling import Resampling
from kernelry.solvers import Context, Refusal, Solution, Verdict, hookimpl
from kernelry_resampling.axes import Gather
from kernelry_resampling.plans import Channels, Plan, Rows

_MOST_TAPS = 4096


class Solver:
    method: ClassVar[str]
    plan: ClassVar[type[Plan]]

    extras = ("strides",)

    def __init__(self, primitive: str) -> None:
        self.primitive = primitive
        self.name = f"resampling.{self.method}{primitive.removeprefix('resample')}"

    @hookimpl
    def estimate_seconds(self, problem: Resampling, context: Context) -> float:
        return self.plan(problem, context).seconds()

    @hookimpl
    def get_solution(self, problem: Resampling, context: Context) -> Solution:
        return Solution([self.plan(problem, context).step()])


class AlongChannels(Solver):
    """Sums whole pixels, with one weight for all lanes. It takes any problem."""

    method, plan = "channels", Channels

    @hookimpl
    def is_applicable(self) -> Verdict:
        return True


class AlongRows(Solver):
    """Sums whole rows into cache, and resamples each of those by permuting its vectors."""

    method, plan = "rows", Rows

    @hookimpl
    def is_applicable(self, problem: Resampling) -> Verdict:
        gather = Gather.of(problem)
        if not gather.axes:
            return Refusal("needs an axis that changes, got none")
        if (taps := gather.taps(gather.axes[-1])) > _MOST_TAPS:
            return Refusal(f"needs at most {_MOST_TAPS} terms along a row, got {taps}")
        return True

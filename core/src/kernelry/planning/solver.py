"""The hooks that all solvers on packed panels have in common."""

import abc
from collections.abc import Iterator
from typing import Generic, TypeVar

from kernelry.planning import layouts, panels
from kernelry.planning.panels import PanelConfig
from kernelry.problems import ConvProblem
from kernelry.solvers import Context, Refusal, Solution, Verdict, hookimpl

Config = TypeVar("Config")


def needs_floats(problem: ConvProblem) -> Verdict:
    return (
        Refusal(f"needs a floating-point type, got {problem.dtype}") if problem.integers else True
    )


class ChannelsLastSolver(abc.ABC, Generic[Config]):
    """Subclasses add a name, `is_applicable` and configs, and see only channels-last problems."""

    primitive = "conv"
    extras = ("residual", "cropping")

    margin = 1.4
    """On the estimate for channels first, which takes three kernels where other solvers need one.
    Unless the gain is clear, a layer should not compile those for the odd image size."""

    @abc.abstractmethod
    def solve(self, problem: ConvProblem, context: Context, config: Config) -> Solution: ...

    @abc.abstractmethod
    def seconds(self, problem: ConvProblem, context: Context, config: Config) -> float: ...

    @hookimpl
    def estimate_seconds(self, problem: ConvProblem, context: Context, config: Config) -> float:
        transposing = layouts.transposing_seconds(problem, context)
        margin = self.margin if transposing else 1
        return (self.seconds(problem, context, config) + transposing) * margin

    @hookimpl
    def get_solution(self, problem: ConvProblem, context: Context, config: Config) -> Solution:
        return layouts.through_channels_last(
            problem, context, lambda piece: self.solve(piece, context, config)
        )


class PanelSolver(ChannelsLastSolver[PanelConfig]):
    """For kernels on `simd.panels`."""

    @hookimpl
    def get_default_config(self, problem: ConvProblem, context: Context) -> PanelConfig:
        return panels.default_config(problem, context)

    @hookimpl
    def get_search_space(self, problem: ConvProblem, context: Context) -> Iterator[PanelConfig]:
        return panels.search_space(problem, context)

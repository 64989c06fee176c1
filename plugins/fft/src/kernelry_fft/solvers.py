"""The solvers, which choose a size of tile."""

import functools
from collections.abc import Iterator
from typing import Any

import attrs

from kernelry.planning.costs import target_for
from kernelry.planning.geometry import Geometry
from kernelry.planning.solver import needs_floats
from kernelry.solvers import Context, Refusal, Solution, Verdict, hookimpl
from kernelry_fft.backward_weights import GradientPlan
from kernelry_fft.forward import ForwardPlan
from kernelry_fft.plan import WORKSPACE_BYTES, Plan
from kernelry_fft.sizes import least_transform, likely_transforms

_MOST_PACKED_BYTES = 256 << 20
_CORES, _TASK_SECONDS = 64, 10e-6
# Small tiles take longer than estimated, and a near tie is not worth compiling four more kernels.
_MARGIN = 1.4
_WORTH_TIMING = 1.6  # times the best estimate


@attrs.frozen
class FftConfig:
    kibibytes: int
    """The size of a tile's spectrum, rounded up to a power of two. Of the tiles of that size, the
    solver takes the one that needs the least arithmetic."""


@attrs.frozen
class Fft:
    """Serves any geometry in floating point, unless the filters' spectra would be too large."""

    name: str
    primitive: str
    kind: type[Plan]

    exact = False
    extras = ("residual", "cropping")

    @hookimpl
    def is_applicable(self, problem: Any, context: Context) -> Verdict:
        if not (floats := needs_floats(problem.forward)):
            return floats
        if (nbytes := self._least_plan(problem, context).packed_bytes) > _MOST_PACKED_BYTES:
            return Refusal(
                f"needs the filters' spectra to fit in {_MOST_PACKED_BYTES:,} bytes, got {nbytes:,}"
            )
        return True

    @hookimpl
    def get_default_config(self, problem: Any, context: Context) -> FftConfig:
        return next(iter(self._plans(problem, context)))

    @hookimpl
    def get_search_space(self, problem: Any, context: Context) -> Iterator[FftConfig]:
        plans = self._plans(problem, context)
        limit = _WORTH_TIMING * min(plan.seconds for plan in plans.values())
        return (config for config, plan in plans.items() if plan.seconds <= limit)

    @hookimpl
    def is_valid_config(self, problem: Any, context: Context, config: FftConfig) -> bool:
        return config in self._plans(problem, context)

    @hookimpl
    def estimate_seconds(self, problem: Any, context: Context, config: FftConfig) -> float:
        forward = problem.forward
        phased = max(*forward.stride, *forward.dilation) > 1  # Its tiles are the smallest of all.
        return self._plans(problem, context)[config].seconds * _MARGIN ** (1 + phased)

    @hookimpl
    def get_solution(self, problem: Any, context: Context, config: FftConfig) -> Solution:
        return self._plans(problem, context)[config].solution()

    def _limits(self, problem: Any, context: Context) -> tuple[Any, ...]:
        g, target = Geometry.of(problem.forward), target_for(problem, context)
        return g, target, WORKSPACE_BYTES // self.kind.fewest_slots

    def _least_plan(self, problem: Any, context: Context) -> Plan:
        transform = least_transform(*self._limits(problem, context))
        return self.kind(problem, problem.forward, context, transform)

    @functools.lru_cache(maxsize=8)  # noqa: B019 - Several hooks ask in turn.
    def _plans(self, problem: Any, context: Context) -> dict[FftConfig, Plan]:
        """The best first."""
        transforms = likely_transforms(*self._limits(problem, context))
        plans = [self.kind(problem, problem.forward, context, each) for each in transforms]
        plans = [plan for plan in plans if plan.packed_bytes <= _MOST_PACKED_BYTES]
        plans = sorted(plans or [self._least_plan(problem, context)], key=_handicapped)
        return {FftConfig(plan.transform.kibibytes): plan for plan in plans}


def _handicapped(plan: Plan) -> float:
    """The default is the same for any number of threads, so it gives up a little for many."""
    wanted = min(_CORES, plan.seconds / _TASK_SECONDS)
    return plan.seconds * max(wanted / plan.most_tasks, 1) ** 0.15


FORWARD = Fft("fft.tiled", "conv", ForwardPlan)
BACKWARD_WEIGHTS = Fft("fft.tiled_backward_weights", "conv_backward_weights", GradientPlan)

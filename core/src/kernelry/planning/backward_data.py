"""Makes a solver of data gradients, and so of transposed convolutions, out of a forward one."""

import functools
import math
from collections.abc import Callable
from typing import Any

import attrs

from kernelry.planning import interleaving
from kernelry.planning.phases import flip_weights, flipping_seconds, phases_of
from kernelry.problems import ConvBackwardData, ConvProblem
from kernelry.solvers import Buffer, Context, Refusal, Solution, Verdict, hookimpl, operands
from kernelry.solvers.buffers import Kind
from kernelry.solvers.solver import Solver

_MOST_PHASES = 256
_FALLBACK_BYTES = 1 << 20
_PIECE_BYTES = 1 << 20  # for any number of threads, since the bits may depend on the pieces


class BackwardData:
    """Runs the forward solver on each phase, with its configs. It must be tunable, and heed
    "cropping".

    Where an inexact solver refuses a phase, such as Winograd one of a single tap, any exact one
    steps in.
    """

    primitive = "conv_backward_data"
    falls_back = True

    def __init__(self, forward: Any) -> None:
        self._implementation = forward
        self.name = f"{forward.name}_backward_data"
        self.exact = getattr(forward, "exact", True)
        self.version = getattr(forward, "version", 1)

    @functools.cached_property
    def _forward(self) -> Solver:
        return Solver.wrap(self._implementation, id=0, package="")

    @hookimpl
    def is_applicable(self, problem: ConvBackwardData, context: Context) -> Verdict:
        if (count := math.prod(interleaving.phase_counts(problem.forward))) > _MOST_PHASES:
            return Refusal(f"needs a stride of at most {_MOST_PHASES} phases, got {count}")
        if not (phases := phases_of(problem)):
            return Refusal("needs a window that reaches the input, got only padding")
        for phase in phases if self.exact else phases[:1]:
            if not (verdict := self._forward.is_applicable(phase.problem, context)):
                return Refusal(f"{verdict} (with channels and filters swapped)")
        return True

    @hookimpl
    def get_default_config(self, problem: ConvBackwardData, context: Context) -> Any:
        return self._forward.default_config(phases_of(problem)[0].problem, context)

    @hookimpl
    def get_search_space(self, problem: ConvBackwardData, context: Context) -> list[Any]:
        return self._forward.search_space(phases_of(problem)[0].problem, context)

    @hookimpl
    def is_valid_config(self, problem: ConvBackwardData, context: Context, config: Any) -> Verdict:
        return self._forward.is_valid_config(phases_of(problem)[0].problem, context, config)

    @hookimpl
    def estimate_seconds(self, problem: ConvBackwardData, context: Context, config: Any) -> float:
        seconds = 0.0 if context.prepared else flipping_seconds(problem, context)
        if max(problem.forward.stride) > 1:
            seconds += interleaving.interleaving_seconds(problem, context)
        for phase, own in zip(phases_of(problem), self._configs(problem, context, config)):
            if own is None:
                seconds += context.estimate(phase.problem, exact=True)
            else:
                seconds += self._forward.estimate(phase.problem, context, own)
        return seconds

    @hookimpl
    def get_solution(self, problem: ConvBackwardData, context: Context, config: Any) -> Solution:
        phases, buffers = phases_of(problem), operands(problem)
        weights, not_finite, flip = flip_weights(problem, context)
        solve = self._phase_solver(problem, context, config)
        parts = [Solution([], [flip])]
        if max(problem.forward.stride) == 1:
            solution = solve(0, phases[0].problem)
            parts.append(solution.bind("phase", x=buffers["dy"], w=weights[0], y=buffers["dx"]))
        else:
            budget = max(_PIECE_BYTES, buffers["w"].tensor.nbytes)
            for piece in interleaving.pieces_of(problem, budget):
                bands = (phase.band(piece.images, piece.start, piece.stop) for phase in phases)
                some = {at: band for at, band in enumerate(bands) if band}
                pairs = [(phases[at], band) for at, band in some.items()]
                outputs, step = interleaving.interleave(problem, context, piece, pairs)
                dy = buffers["dy"] + piece.image * buffers["dy"].tensor.strides[0]
                for (at, band), y in zip(some.items(), outputs):
                    solution = _with_own_counters(solve(at, band), len(parts))
                    parts.append(solution.bind("phase", x=dy, w=weights[at], y=y))
                parts.append(Solution([step]))
        if any(max(map(max, phase.problem.padding)) > 0 for phase in phases):
            # dy has no padding, but the phases multiply some: by an infinite weight, that is NaN.
            parts.append(context.fallback(problem, not_finite, _FALLBACK_BYTES))
        return Solution.chain(*parts)

    def _configs(self, problem: ConvBackwardData, context: Context, config: Any) -> list[Any]:
        """For each phase; None if the forward solver refuses it."""
        solver, (first, *others) = self._forward, (each.problem for each in phases_of(problem))
        tuned, configs = bool(others) and config != solver.default_config(first, context), [config]
        for phase in others:
            if not (self.exact or solver.is_applicable(phase, context)):
                configs.append(None)
            elif tuned and solver.is_valid_config(phase, context, config):
                configs.append(config)
            else:
                configs.append(solver.default_config(phase, context))
        return configs

    def _phase_solver(
        self, problem: ConvBackwardData, context: Context, config: Any
    ) -> Callable[[int, ConvProblem], Solution]:
        """Solves parts of phases. All share their workspace, and equal packings their room."""
        configs, packings = self._configs(problem, context, config), dict[Any, int]()
        unlimited = attrs.evolve(context, workspace_limit=context.device.memory)

        @functools.cache
        def solve(phase: int, part: ConvProblem) -> Solution:
            solver, own = self._forward, configs[phase]
            if own is None or not solver.is_applicable(part, context):
                solution = unlimited.plan(part, exact=True)
            else:
                if not solver.is_valid_config(part, context, own):  # as it was for all of the phase
                    own = solver.default_config(part, context)
                solution = solver.solution(part, context, own)
            number = packings.setdefault((phase, solution.prepare), len(packings))
            return solution.map_buffers(_numbering(number, Kind.PACKED, Kind.COUNTERS))

        return solve


def _numbering(number: int, *kinds: Kind) -> Callable[[Buffer], Buffer]:
    return lambda b: attrs.evolve(b, name=f"{number}.{b.name}") if b.kind in kinds else b


def _with_own_counters(solution: Solution, number: int) -> Solution:
    """They are zero only when a run starts."""
    steps = Solution(solution.steps).map_buffers(_numbering(number, Kind.COUNTERS)).steps
    return Solution(steps, solution.prepare)

"""The data gradient on the solvers of `word_solvers`."""

import itertools
import math
from typing import Any

import numpy as np

from kernelry.planning import costs
from kernelry.planning.backward_data import BackwardData
from kernelry.planning.costs import ceil_div
from kernelry.planning.geometry import Geometry
from kernelry.planning.phases import Phase, flipping_seconds, phases_of
from kernelry.planning.products import channels_adjacent
from kernelry.problems import ConvBackwardData
from kernelry.solvers import Context, Kernel, NativeStep, Solution, hookimpl, operands, table
from kernelry_implicit_gemm.packing import in_words

_TASK_ROWS = 32


class WordsBackwardData(BackwardData):
    """Where w has its channels last, those lie side by side as the panels want them. One pass then
    does the work of flipping and packing, which take longer than a small image's products."""

    @hookimpl
    def estimate_seconds(self, problem: ConvBackwardData, context: Context, config: Any) -> float:
        saved = channels_adjacent(problem.inputs["w"]) and not context.prepared
        seconds = super().estimate_seconds(problem, context, config)
        return seconds - saved * flipping_seconds(problem, context)

    @hookimpl
    def get_solution(self, problem: ConvBackwardData, context: Context, config: Any) -> Solution:
        solution = super().get_solution(problem, context, config)
        if not channels_adjacent(problem.inputs["w"]):
            return solution
        flip, *packs = (dict(step.arguments) for step in solution.prepare)
        phases = phases_of(problem)
        starts = itertools.accumulate((math.prod(phase.problem.w) for phase in phases), initial=0)
        phase_at = dict(zip(starts, phases))
        tasks = [pack["groups"] * ceil_div(pack["panel_rows"], _TASK_ROWS) for pack in packs]
        verdict = {"tally": flip["tally"], "not_finite": flip["not_finite"], "tasks": sum(tasks)}
        prepare = [
            NativeStep(
                Kernel("kernelry_implicit_gemm.packing_kernel:pair_kernel"),
                _arguments(problem, phase_at[pack["w"].offset], pack) | verdict,
                count,
                costs.seconds(pack["packed"].tensor.size / 4),
            )
            for pack, count in zip(packs, tasks)
        ]
        return Solution(solution.steps, prepare)


def _arguments(problem: ConvBackwardData, phase: Phase, pack: dict[str, Any]) -> dict[str, Any]:
    """`sources` has the rows of w that make each row of a panel, or -1 for zeros."""
    forward, g = problem.forward, Geometry.of(phase.problem)
    count = math.prod(forward.window)
    taps = np.arange(count).reshape(forward.window)[np.ix_(*phase.taps)]
    rows = taps.reshape(-1, 1) + count * np.arange(g.channels)
    return {
        **{name: pack[name] for name in ("packed", "panels", "panel_rows", "filters")},
        "w": operands(problem)["w"],
        "width": pack["packed"].tensor.size // (g.groups * pack["panels"] * pack["panel_rows"]),
        "group_rows": count * g.channels,
        "task_rows": _TASK_ROWS,
        "sources": table(in_words(rows, g, pack["panel_rows"], 2, -1)),
    }

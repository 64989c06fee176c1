"""Says what a call would run and why, without running or compiling anything."""

import json
import math
from collections.abc import Sequence
from typing import Any

import attrs

from kernelry.errors import ArgumentError
from kernelry.problems import Problem
from kernelry.solvers import Context
from kernelry.solvers.solver import Solver, format_config
from kernelry.tuning import store
from kernelry.tuning.ranking import Choice, Ranking
from kernelry.tuning.records import Key


@attrs.frozen
class Option:
    """A solver that could serve, with the config that it would use."""

    solver: str
    config: dict[str, Any]

    source: str
    """Where `seconds` comes from: the "database", or an "estimate"."""

    seconds: float | None
    workspace: int

    failure: str | None
    """Why Find rejected it, if it did."""


@attrs.frozen
class Explanation:
    problem: Problem

    ranking: list[Option]
    """For a plain call, which uses the first. Empty if the problem is, or if no solver applies."""

    prepared_ranking: list[Option]
    """For a prepared layer."""

    refusals: dict[str, str]
    """The reason of each solver that is missing from a ranking."""

    @property
    def solver(self) -> str | None:
        """What a plain call runs."""
        return self.ranking[0].solver if self.ranking else None


def explain(
    problem: Problem, context: Context, solvers: Sequence[Solver], named: bool
) -> Explanation:
    if problem.is_empty:
        return Explanation(problem, [], [], {})
    try:  # Solvers may build tables that grow with the problem.
        context.device.check_room("the problem", sum(t.nbytes for t in problem.operands.values()))
    except ArgumentError as error:
        return Explanation(problem, [], [], {solver.name: str(error) for solver in solvers})
    records, rankings, refusals = store.lookup(Key.of(problem, context)), [], dict[str, str]()
    for prepared in False, True:
        use = attrs.evolve(context, prepared=prepared)
        ranking = Ranking(problem, use, solvers, records, named=named)
        options: dict[Solver, Option] = {}
        for choice in ranking:
            options[choice.solver] = options.get(choice.solver) or _option(choice, context)
        rankings.append(list(options.values()))
        refusals |= {s.name: ranking.reasons[s] for s in solvers if s not in options}
    return Explanation(problem, rankings[0], rankings[1], refusals)


def _option(choice: Choice, context: Context) -> Option:
    config = json.loads(format_config(choice.config))
    cores = context.threads if choice.source == "estimate" else 1  # Estimates are for one core.
    seconds = choice.seconds / cores if choice.seconds < math.inf else None
    return Option(
        choice.solver.name, config, choice.source, seconds, choice.workspace, choice.failure
    )

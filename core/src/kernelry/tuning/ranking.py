"""Puts solvers and configs in order by records and estimates, without running anything."""

import math
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import attrs

from kernelry.errors import ArgumentError, warn_once
from kernelry.problems import Problem
from kernelry.solvers import Context, Refusal, Solution
from kernelry.solvers.solver import Solver, SolverError, format_config
from kernelry.tuning.records import Record


@attrs.frozen
class Choice:
    solver: Solver
    config: Any
    solution: Solution

    source: str
    """Where `seconds` comes from: "database" or "estimate"."""

    seconds: float
    """Infinity if it is unknown."""

    workspace: int

    failure: str | None
    """Why Find rejected this very config. Such a choice comes after all others."""


@attrs.frozen(eq=False)
class _Offer:
    solver: Solver
    config: Any
    source: str
    seconds: float
    failure: str | None = None


def workspace_limit(problem: Problem, context: Context, named: bool) -> float:
    """The caller's limit; else none for a solver that the user named; else a modest one."""
    if context.workspace_limit is not None:
        return context.workspace_limit
    return math.inf if named else context.room(problem) + problem.partial_bytes


def too_large(workspace: int, limit: float) -> str:
    return f"needs {workspace:,} bytes of workspace, over the limit of {limit:,}"


def records_of(solver: Solver, records: Iterable[Record]) -> list[Record]:
    return [r for r in records if (r.solver, r.version) == (solver.name, solver.version)]


def unsolvable(problem: Problem, reasons: dict[Solver, str]) -> ArgumentError:
    listed = "; ".join(f"{solver.name}: {reason}" for solver, reason in reasons.items())
    return ArgumentError(f"no solver serves {problem}: {listed or 'none is installed for it'}")


class Ranking:
    """Yields choices, best first. A solution is built only when its turn comes."""

    def __init__(
        self,
        problem: Problem,
        context: Context,
        solvers: Iterable[Solver],
        records: Sequence[Record] = (),
        *,
        named: bool = False,
        limit: int | None = None,
    ) -> None:
        """With `limit`, only the first so many applicable solvers compete."""
        self._problem, self._context = problem, context
        self._room = workspace_limit(problem, context, named)
        self.reasons: dict[Solver, str] = {}
        """Why solvers were passed over, so far."""

        ranked: list[tuple[float, list[_Offer]]] = []
        for solver in solvers:
            if len(ranked) == limit:
                break
            try:
                if verdict := solver.is_applicable(problem, context):
                    ranked.append(self._offers_of(solver, records_of(solver, records)))
                else:
                    self.reasons[solver] = str(verdict)
            except SolverError as error:
                self.skip(solver, error)
        ranked.sort(key=lambda pair: pair[0])
        self.best_estimate = ranked[0][0] if ranked else math.inf
        self._offers = [offer for _, offers in ranked for offer in offers]
        self._offers.sort(key=lambda offer: offer.failure is not None)

    def __iter__(self) -> Iterator[Choice]:
        problem, context = self._problem, self._context
        while self._offers:
            self._offers.remove(offer := self._best())
            solver, config = offer.solver, offer.config
            try:
                solution = solver.solution(problem, context, config)
                workspace = solver.workspace(problem, context, config, solution)
            except SolverError as error:
                self.skip(solver, error)
                continue
            if workspace > self._room:
                self.reasons[solver] = too_large(workspace, self._room)
                continue
            yield Choice(
                solver, config, solution, offer.source, offer.seconds, workspace, offer.failure
            )

    def skip(self, solver: Solver, error: Exception) -> None:
        self.reasons[solver] = str(error)
        warn_once(f"solver {solver.name}", f"a solver was skipped: {error}")

    def _best(self) -> _Offer:
        """Times overrule estimates only if the favourite was among those that were timed.

        So a Find of some solvers never passes for one of all, nor does one from before a solver
        was installed or upgraded.
        """
        if self._offers[0].source == "estimate":
            return self._offers[0]
        return min((o for o in self._offers if o.source == "database"), key=lambda o: o.seconds)

    def _offers_of(self, solver: Solver, records: list[Record]) -> tuple[float, list[_Offer]]:
        """The solver's estimate; its stored configs that are still valid, then its default."""
        problem, context = self._problem, self._context
        default = solver.default_config(problem, context)
        estimate = solver.estimate(problem, context, default)
        offers, failure = [], None
        for record in records:
            if record.status == "failed":
                failure = record.note if record.config == format_config(default) else failure
                continue
            config = solver.read_config(problem, context, record.config)
            if not isinstance(config, Refusal):
                offers.append(_Offer(solver, config, "database", record.time(context.prepared)))
        if all(offer.config != default for offer in offers):
            offers.append(_Offer(solver, default, "estimate", estimate, failure))
        return estimate, offers

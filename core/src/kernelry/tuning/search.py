"""Searches solvers' configs: by the solver's own method, or likeliest first."""

import math
import time
from collections.abc import Sequence
from typing import Any

from kernelry.solvers import Context
from kernelry.solvers.solver import Solver, SolverError
from kernelry.tuning.contest import Contest, Entry

_BATCH = 8  # configs that are compiled together; a budget is overrun by one such batch at most


def search(contest: Contest, solvers: Sequence[Solver], deadline: float) -> set[Solver]:
    """Returns the solvers whose search ran to its end. Their defaults have had their turn."""
    finished, queue = set(solvers), list[tuple[float, Solver, Any]]()
    for solver in solvers:
        try:
            if not solver.implements("search"):
                queue += [(guess, solver, c) for c, guess in _guesses(contest, solver).items()]
            elif not _own_search(contest, solver, deadline):
                finished.remove(solver)
        except SolverError as error:
            entry = contest.entries[solver, None] = Entry(solver, None)
            entry.fail(error)
    queue.sort(key=lambda item: item[0])
    while queue and time.monotonic() < deadline:
        batch = [contest.enter(solver, config) for _, solver, config in queue[:_BATCH]]
        if contest.measure(batch, deadline):
            del queue[:_BATCH]
    return finished - {solver for _, solver, _ in queue}


def _contexts(contest: Contest, solver: Solver) -> list[Context]:
    return [c for c in contest.contexts.values() if solver.is_applicable(contest.problem, c)]


def _guesses(contest: Contest, solver: Solver) -> dict[Any, float]:
    """For each config, the multiple of the best time that it may take, in its better use."""
    guesses: dict[Any, float] = {}
    for context in _contexts(contest, solver):
        use = context.prepared
        known = min(contest.of(solver), key=lambda entry: entry.time(use))
        for config in solver.search_space(contest.problem, context):
            # Estimates are better at comparing one solver's configs than at comparing solvers.
            guess = known.time(use) / max(contest.best(use), 1e-9)
            if use in known.trials and 0 < known.trials[use].estimate < math.inf:
                estimate = solver.estimate(contest.problem, context, config) / context.threads
                guess *= estimate / known.trials[use].estimate
            guesses[config] = min(guesses.get(config, math.inf), guess)  # Never NaN, in this order.
    return guesses


def _own_search(contest: Contest, solver: Solver, deadline: float) -> bool:
    """One search serves both uses, so it is told the mean of their times."""

    def measure(config: Any) -> float:
        if time.monotonic() > deadline:
            return math.inf
        contest.measure([entry := contest.enter(solver, config)])
        times = [trial.seconds for trial in entry.trials.values()]
        return sum(times) / len(times) if times else math.inf

    if time.monotonic() > deadline:
        return False
    config = solver.search(contest.problem, _contexts(contest, solver)[0], measure)
    if time.monotonic() > deadline:
        return False
    contest.measure([answer := contest.enter(solver, config)])
    if not answer.status:
        raise SolverError(f"{solver.name} failed in search: {answer.note}")
    if answer.status == "timed":  # The solver's word goes, once it is verified.
        for entry in contest.of(solver):
            if entry is not answer and entry.status != "failed":
                del contest.entries[solver, entry.config]
    return True

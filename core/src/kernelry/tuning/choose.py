"""Picks the solver and config for a problem."""

from collections.abc import Callable
from typing import TypeVar

from kernelry import settings
from kernelry.errors import KernelryError, warn_once
from kernelry.problems import Problem
from kernelry.runtime.devices import device_named
from kernelry.solvers import Context, Solution, registry
from kernelry.solvers.solver import Solver, SolverError
from kernelry.tuning import store
from kernelry.tuning.ranking import Choice, Ranking, unsolvable
from kernelry.tuning.records import Key, Record

T = TypeVar("T")


def context_for(
    problem: Problem, *, prepared: bool = False, workspace_limit: int | None = None
) -> Context:
    device = device_named(problem.device)
    return Context(device, device.threads, _Planner(), prepared, workspace_limit)


def check_solver_name(solver: str | int | None) -> None:
    if solver is not None:
        registry.installed().select(solver)


def candidates(problem: Problem, solver: str | int | None) -> list[Solver]:
    """The solvers for the problem's primitive that a `solver=` argument admits.

    If it admits only others, those, to say so.
    """
    if solver is None:
        return registry.installed().for_primitive(problem.primitive)
    named = registry.installed().select(solver)
    return [each for each in named if each.primitive == problem.primitive] or named


def choose(
    problem: Problem, context: Context, solver: str | int | None = None, limit: int | None = None
) -> Choice:
    """What a call runs, if its kernels build. `limit` admits the first so many solvers."""
    return _first(problem, _ranking(problem, context, solver, limit), lambda choice: choice)


def serve(
    problem: Problem, context: Context, solver: str | int | None, link: Callable[[Solution], T]
) -> T:
    """What `link` makes of the best solution for which it does not raise."""
    return _first(problem, _ranking(problem, context, solver), lambda c: link(c.solution))


class _Planner:
    """Serves the sub-problems that solvers ask their context about."""

    def plan(self, problem: Problem, context: Context, exact: bool) -> Solution:
        return _first(problem, self._ranking(problem, context, exact), lambda c: c.solution)

    def estimate(self, problem: Problem, context: Context, exact: bool) -> float:
        return self._ranking(problem, context, exact).best_estimate

    def _ranking(self, problem: Problem, context: Context, exact: bool) -> Ranking:
        solvers = [
            solver
            for solver in registry.installed().for_primitive(problem.primitive)
            if not (exact and solver.falls_back) and not solver.would_recurse(problem)
        ]
        records = [] if exact else store.lookup(Key.of(problem, context))
        return Ranking(problem, context, solvers, records)


def _ranking(
    problem: Problem, context: Context, solver: str | int | None, limit: int | None = None
) -> Ranking:
    solvers = candidates(problem, solver)
    records = _found(problem, context, solver, limit) or store.lookup(Key.of(problem, context))
    return Ranking(problem, context, solvers, records, named=solver is not None, limit=limit)


def _found(
    problem: Problem, context: Context, solver: str | int | None, limit: int | None
) -> list[Record]:
    """The records of a Find, if the find mode asks for one."""
    if (mode := settings.find_mode()) == "fast":
        return []
    from kernelry.tuning.find import Find  # Imported here, since most programs never time.

    try:
        find = Find(
            problem, context, candidates(problem, solver), named=solver is not None, limit=limit
        )
        find.run(search=mode == "tune")
    except (KernelryError, MemoryError) as error:  # The call itself may still fit.
        warn_once("find", f"solvers were not timed: {error}")
        return []
    return find.records()


def _first(problem: Problem, ranking: Ranking, accept: Callable[[Choice], T]) -> T:
    cause = None
    for choice in ranking:
        name = choice.solver.name
        try:
            result = accept(choice)
        except Exception as error:
            cause = error
            message = f"{name} failed to load: {type(error).__name__}: {error}"
            ranking.skip(choice.solver, SolverError(message))
            continue
        if choice.failure:
            message = f"{name} is used for want of another, but failed in Find: {choice.failure}"
            warn_once(f"solver {name}", message)
        return result
    raise unsolvable(problem, ranking.reasons) from cause

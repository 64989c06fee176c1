"""`kr.find`, `kr.tune` and `kr.explain`: what the commands show, as objects."""

import math
import numbers

from kernelry.errors import ArgumentError, ArgumentTypeError
from kernelry.problems import Problem
from kernelry.problems.fields import whole_number
from kernelry.solvers import Context, registry
from kernelry.solvers.solver import Solver
from kernelry.tuning import explain as explaining
from kernelry.tuning.choose import candidates, context_for
from kernelry.tuning.find import Find, Result


def find(
    problem: Problem | str,
    *,
    solver: str | int | None = None,
    force: bool = False,
    limit: int | None = None,
    workspace_limit: int | None = None,
) -> list[Result]:
    """Check and time every applicable solver, store the times, and return the ranking.

    What is stored already is returned as it is, unless `force` is set. `solver` is a name, an id
    or a family; `limit` admits only the first so many solvers, in the registry's order. With a
    `workspace_limit`, in bytes, nothing is stored.
    """
    finding = _find(problem, solver, limit, workspace_limit)
    finding.run(force=force)
    return finding.results()


def tune(
    problem: Problem | str,
    budget: float | None = None,
    *,
    solver: str | int | None = None,
    force: bool = False,
    limit: int | None = None,
    workspace_limit: int | None = None,
) -> list[Result]:
    """Like `find`, with a search over each solver's configs that ends after `budget` seconds."""
    if not isinstance(budget, numbers.Real | None):
        raise ArgumentTypeError(f"budget={budget!r} must be a number of seconds, or None")
    if budget is not None and not budget >= 0:
        raise ArgumentError(f"budget={budget!r} must be a number of seconds from 0 up")
    finding = _find(problem, solver, limit, workspace_limit)
    finding.run(search=True, budget=math.inf if budget is None else budget, force=force)
    return finding.results()


def explain(
    problem: Problem | str, *, solver: str | int | None = None, workspace_limit: int | None = None
) -> explaining.Explanation:
    """What a call would run, where that choice comes from, and why other solvers refuse."""
    return explaining.explain(*_setting(problem, solver, workspace_limit), solver is not None)


def _find(
    problem: Problem | str, solver: str | int | None, limit: int | None, workspace_limit: int | None
) -> Find:
    limit = None if limit is None else whole_number("limit", limit, 1)
    return Find(*_setting(problem, solver, workspace_limit), named=solver is not None, limit=limit)


def _setting(
    problem: Problem | str, solver: str | int | None, workspace_limit: int | None
) -> tuple[Problem, Context, list[Solver]]:
    if isinstance(problem, str):
        problems = registry.installed().reader.read(problem)
        if len(problems) != 1:
            raise ArgumentError(f"the text holds {len(problems)} problems; give one at a time")
        problem = problems[0]
    if not isinstance(problem, Problem):
        raise ArgumentTypeError(
            f"problem is a {type(problem).__name__}; pass a Problem or its text"
        )
    if workspace_limit is not None:
        workspace_limit = whole_number("workspace_limit", workspace_limit, 0)
    context = context_for(problem, workspace_limit=workspace_limit)
    return problem, context, candidates(problem, solver)

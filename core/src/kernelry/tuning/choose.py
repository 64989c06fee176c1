"""Picks the solver and config for a problem."""

from typing import Any

import attrs

from kernelry.errors import ArgumentError
from kernelry.problems import Problem
from kernelry.runtime.devices import device_named
from kernelry.solvers import Context, Solution, registry
from kernelry.solvers.solver import Solver


@attrs.frozen
class Choice:
    solver: Solver
    config: Any
    solution: Solution
    source: str
    seconds: float


def context_for(
    problem: Problem, *, prepared: bool = False, workspace_limit: int | None = None
) -> Context:
    device = device_named(problem.device)
    return Context(device, device.threads, _plan, prepared, workspace_limit)


def choose(problem: Problem, context: Context, solver: str | int | None = None) -> Choice:
    """What a call runs."""
    known = registry.installed()
    return _by_estimate(problem, context, known.solvers if solver is None else known.select(solver))


def _plan(problem: Problem, context: Context, exact: bool) -> Solution:
    solvers = [s for s in registry.installed().solvers if s.exact or not exact]
    return _by_estimate(problem, context, solvers).solution


def _by_estimate(problem: Problem, context: Context, solvers: list[Solver]) -> Choice:
    verdicts = {s: s.is_applicable(problem, context) for s in solvers}
    configs = {s: s.default_config(problem, context) for s in solvers if verdicts[s]}
    if not configs:
        raise ArgumentError("; ".join(f"{s.name} {why}" for s, why in verdicts.items()))
    seconds = {s: s.estimate(problem, context, config) for s, config in configs.items()}
    best = min(seconds, key=seconds.__getitem__)
    return Choice(
        best,
        configs[best],
        best.solution(problem, context, configs[best]),
        "estimate",
        seconds[best],
    )


def named_solvers(solver: str | int | None) -> list[Solver]:
    """The solvers that a `solver=` argument admits."""
    known = registry.installed()
    return known.solvers if solver is None else known.select(solver)

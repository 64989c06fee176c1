"""Decides which configs run on which problems. Compiling is the cost, so kernels are rationed."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from typing import Any

import attrs

from kernelry.problems import Problem
from kernelry.solvers import Context, Kernel, NativeStep, Solution
from kernelry.solvers.solver import Solver, format_config
from kernelry.tuning.choose import context_for


@attrs.frozen
class Effort:
    """How long a check takes. Whatever it says, every config runs, plain and prepared."""

    problems: int = 80
    """How many are drawn."""

    cases: int = 4
    """How many run on each problem: a case is a config, either plain or prepared."""

    kernels: int = 24
    """How many may be compiled for the sake of variety."""


@attrs.frozen
class Case:
    solver: Solver
    problem: Problem
    config: Any
    prepared: bool

    def context(self, threads: int = 1) -> Context:
        return attrs.evolve(context_for(self.problem, prepared=self.prepared), threads=threads)

    def solution(self, threads: int = 1) -> Solution:
        return self.solver.solution(self.problem, self.context(threads), self.config)

    def kernels(self) -> set[Kernel]:
        solution = self.solution()
        steps = solution.prepare + solution.steps
        return {step.kernel for step in steps if isinstance(step, NativeStep)}

    def __str__(self) -> str:
        how = "prepared" if self.prepared else "plain"
        return f'{self.solver.name} {format_config(self.config)}, {how}, on "{self.problem}"'


def all_cases(solver: Solver, problem: Problem) -> list[Case]:
    contexts = [context_for(problem, prepared=prepared) for prepared in (False, True)]
    return [
        Case(solver, problem, config, context.prepared)
        for context in contexts
        if solver.is_applicable(problem, context)
        for config in solver.search_space(problem, context)
    ]


def rationed_cases(solver: Solver, problems: Sequence[Problem], effort: Effort) -> list[Case]:
    """For each problem a default config and those that have run least; then any that never ran."""
    chosen: list[Case] = []
    compiled: set[Kernel] = set()
    runs: Counter[tuple[Any, bool]] = Counter()
    offers: dict[tuple[Any, bool], list[Case]] = defaultdict(list)

    def take(case: Case) -> None:
        chosen.append(case)
        compiled.update(case.kernels())
        runs[case.config, case.prepared] += 1

    for number, problem in enumerate(problems, 1):
        cases = all_cases(solver, problem)
        for case in cases:
            offers[case.config, case.prepared].append(case)
        default = min(cases, key=lambda case: case.prepared != number % 2)
        cases.sort(key=lambda case: (case is not default, runs[case.config, case.prepared]))
        full, allowance = len(chosen) + effort.cases, effort.kernels * number / len(problems)
        for case in cases:
            if len(chosen) < full and (len(compiled) < allowance or case.kernels() <= compiled):
                take(case)
    for key, cases in offers.items():
        if not runs[key]:
            take(min(cases, key=lambda case: len(case.kernels() - compiled)))
    return sorted(chosen, key=lambda case: problems.index(case.problem))

"""Decides which configs run on which problems. Compiling is the cost, so kernels are rationed."""

import itertools
from collections import Counter, defaultdict
from collections.abc import Sequence
from random import Random
from typing import Any

import attrs

from kernelry.problems import Problem
from kernelry.solvers import Context, Kernel, NativeStep, Solution
from kernelry.solvers.solver import Solver, format_config
from kernelry.tuning.choose import context_for

_LOOKS = 5  # at cases for each that is taken; a look means planning it


@attrs.frozen
class Effort:
    """How long a check takes. Whatever it says, every config runs, plain and prepared."""

    problems: int = 80
    """How many are drawn."""

    cases: int = 4
    """How many run on each problem: a case is a config, either plain or prepared."""

    kernels: int = 12
    """How many may be compiled for variety, beyond those that the configs need."""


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

    def kernels(self) -> frozenset[Kernel]:
        """Without a fallback's, which belong to another solver."""
        solution = self.solution()
        steps = solution.prepare + solution.steps
        return frozenset(s.kernel for s in steps if isinstance(s, NativeStep) and not s.when)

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


def rationed_cases(
    solver: Solver, problems: Sequence[Problem], effort: Effort, random: Random
) -> list[Case]:
    """Every config once; then for each problem a default config and others, if kernels are left."""
    offers = [all_cases(solver, problem) for problem in dict.fromkeys(problems)]
    chosen, compiled = _one_of_each_config(list(itertools.chain(*offers)), random)
    needed = len(compiled)
    for number, cases in enumerate(offers, 1):
        allowance = needed + effort.kernels * number / len(offers)
        default = min(cases, key=lambda case: case.prepared != number % 2)
        taken = 0
        for case in default, *_some(cases, _LOOKS * effort.cases, random):
            if taken == effort.cases:
                break
            if case not in chosen and (len(compiled) < allowance or case.kernels() <= compiled):
                chosen.add(case)
                compiled |= case.kernels()
                taken += 1
    return [case for cases in offers for case in cases if case in chosen]


def _one_of_each_config(cases: list[Case], random: Random) -> tuple[set[Case], set[Kernel]]:
    """With few kernels, and common ones, which other problems can then use for nothing."""
    by_config = defaultdict(list)
    for case in cases:
        by_config[case.config, case.prepared].append(case)
    chosen, compiled = set[Case](), set[Kernel]()
    for alike in by_config.values():
        needs = {case: case.kernels() - compiled for case in _some(alike, 2 * _LOOKS, random)}
        sharing = Counter(needs.values())
        best = min(needs, key=lambda case: (len(needs[case]), -sharing[needs[case]]))
        chosen.add(best)
        compiled |= needs[best]
    return chosen, compiled


def _some(cases: list[Case], count: int, random: Random) -> list[Case]:
    return random.sample(cases, min(count, len(cases)))

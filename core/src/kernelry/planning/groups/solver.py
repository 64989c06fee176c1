"""A solver that runs an operator's formulas on whichever schedule suits the problem."""

from collections.abc import Callable, Iterator
from typing import Any, Protocol

import attrs

from kernelry.planning.groups.geometry import Groups
from kernelry.planning.groups.short_rows import Rows
from kernelry.planning.groups.steps import Recipe, Schedule
from kernelry.problems import Problem
from kernelry.solvers import Context, Solution, Verdict, hookimpl


class Plan(Protocol):
    @property
    def seconds(self) -> float: ...

    def solution(self) -> Solution: ...


Planner = Callable[[Any, Context], dict[str, Plan]]
"""The plans for any problem of a primitive, as `schedules` gives them."""


@attrs.frozen
class Chain:
    """Plans that run one after another."""

    parts: tuple[Plan, ...]

    @property
    def seconds(self) -> float:
        return sum(part.seconds for part in self.parts)

    def solution(self) -> Solution:
        return Solution.chain(*(part.solution() for part in self.parts))


@attrs.frozen
class GroupConfig:
    schedule: str
    """For short groups "rows"; else a task has "whole" ones, or they are "split" among tasks."""


def schedules(groups: Groups, recipe: Recipe, context: Context) -> dict[str, Plan]:
    """Those that can be used, by name."""
    rows, split = Rows(groups, recipe, context), Schedule(groups, recipe, context, split=True)
    plans: dict[str, Plan] = {"rows": rows} if rows.applies else {}
    plans["whole"] = Schedule(groups, recipe, context, split=False)
    return plans | {"split": split} if split.parts > 1 else plans


@attrs.frozen
class GroupSolver:
    name: str
    primitive: str
    plans: Planner

    extras = ("strides",)

    @hookimpl
    def is_applicable(self) -> Verdict:
        return True

    @hookimpl
    def get_default_config(self, problem: Problem, context: Context) -> GroupConfig:
        plans = self.plans(problem, context)
        return GroupConfig(
            "rows" if "rows" in plans else min(plans, key=lambda n: plans[n].seconds)
        )

    @hookimpl
    def get_search_space(self, problem: Problem, context: Context) -> Iterator[GroupConfig]:
        return map(GroupConfig, self.plans(problem, context))

    @hookimpl
    def get_solution(self, problem: Problem, context: Context, config: GroupConfig) -> Solution:
        return self.plans(problem, context)[config.schedule].solution()

    @hookimpl
    def estimate_seconds(self, problem: Problem, context: Context, config: GroupConfig) -> float:
        return self.plans(problem, context)[config.schedule].seconds

"""Plans the kernels of `simd.groups`, for operators that take statistics along axes."""

from kernelry.planning.groups.geometry import Groups, with_axes
from kernelry.planning.groups.short_rows import Rows
from kernelry.planning.groups.solver import (
    Chain,
    GroupConfig,
    GroupSolver,
    Plan,
    Planner,
    schedules,
)
from kernelry.planning.groups.steps import Recipe, Schedule, best_schedule

__all__ = [
    "Chain",
    "GroupConfig",
    "GroupSolver",
    "Groups",
    "Plan",
    "Planner",
    "Recipe",
    "Rows",
    "Schedule",
    "best_schedule",
    "schedules",
    "with_axes",
]

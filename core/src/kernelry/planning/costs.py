"""A rough model of one core. Estimates only rank solvers, so only their ratios need to hold."""

import math
from typing import TYPE_CHECKING, Any, cast

from kernelry.problems import Problem
from kernelry.solvers import Context

if TYPE_CHECKING:
    from kernelry.runtime.cpu import Cpu
    from kernelry.runtime.target import Target

CYCLE = 1 / 3.6e9
"""Seconds. A core does two vector multiply-adds in one."""

NEAR_BYTES = 8 << 20
"""What one can count on finding in the last level of cache, which other cores use too."""

STREAMED_BYTES = 4 * NEAR_BYTES
"""With operands this large, results would leave the caches anyway, and are stored past them."""

ENOUGH_TASKS = 64
"""So many keep the cores of a large machine busy."""


def cpu_of(context: Context) -> "Cpu":
    return cast("Cpu", context.device)


def target_for(problem: Any, context: Context) -> "Target":
    """The target whose vectors hold the problem's `sum_dtype`."""
    return cpu_of(context).target.computing_in(problem.sum_dtype)


def ceil_div(total: int, unit: int) -> int:
    return -(-total // unit)


def even_block(total: int, most: int) -> int:
    """The size of the fewest, equal blocks that cover a total and hold no more than `most`."""
    return ceil_div(total, ceil_div(total, max(most, 1)))


def memory_cycles(nbytes: float, footprint: float, context: Context) -> float:
    """The cycles to move bytes that belong to a working set of `footprint` bytes."""
    if footprint <= 0.75 * cpu_of(context).l2_bytes:
        return nbytes / 48
    return nbytes / (20 if footprint <= NEAR_BYTES else 13 if footprint <= 3 * NEAR_BYTES else 8)


def seconds(compute: float, memory: float = 0.0) -> float:
    """For cycles of arithmetic and of memory traffic, which overlap for the most part."""
    return CYCLE * math.hypot(compute, memory)


def passing_cycles(problem: Problem, context: Context) -> float:
    """For one pass over the operands."""
    nbytes = sum(tensor.nbytes for tensor in problem.operands.values())
    return memory_cycles(nbytes, nbytes, context)


def streaming_seconds(problem: Problem, context: Context, compute: float) -> float:
    """For a kernel that computes while it passes over its operands once."""
    return seconds(compute, passing_cycles(problem, context))


def task_count(seconds: float) -> int:
    """For work that can be cut anywhere: enough for many cores, and each repays its call."""
    return min(max(int(seconds / CYCLE / 5000), 1), 1024)

"""Splits long sums into parts: to stay accurate, and so that threads can share a small result.

The split never depends on the number of threads.
"""

import attrs

from kernelry.planning.costs import CYCLE, ENOUGH_TASKS, ceil_div
from kernelry.solvers import Kernel, NativeStep, shared
from kernelry_matmul.product import RESULTS, Matrices, Product, dense_steps

_MOST_BLOCKS = 128  # that are added one after another
_TASK_ROWS, _TASK_COLUMNS = 48, 256  # that are worth a task without a split
_SHORTEST = 1024
_FEWEST_PRODUCTS = 1 << 16  # in a part
_TASK_VECTORS = 4096  # that one task of the last step reads, about


def part_depth(p: Product, block_depth: int) -> int:
    blocks = ceil_div(p.depth, block_depth)
    tasks = p.count * ceil_div(p.rows, _TASK_ROWS) * ceil_div(p.columns, _TASK_COLUMNS)
    worthwhile = min(p.depth // _SHORTEST, p.rows * p.depth * p.columns // _FEWEST_PRODUCTS)
    wanted = max(min(ENOUGH_TASKS // tasks, worthwhile), 1)
    # A power of two suits most thread counts.
    count = max(1 << wanted.bit_length() - 1, ceil_div(blocks, _MOST_BLOCKS))
    return ceil_div(blocks, count) * block_depth


def split(p: Product, count: int, lanes: int) -> tuple[Product, int, list[NativeStep]]:
    """The product that writes the first of so many parts, the distance from one to the next, and
    the steps that make y of them."""
    if count == 1:
        return p, 0, []
    lines = p.count * p.rows
    step = (ceil_div(lines * p.columns, 16) | 1) * 16  # Parts then use different cache sets.
    partials = shared("partials", count * step, p.sum_dtype)
    vectors = count * lines * ceil_div(p.columns, lanes)
    tasks = min(lines, ceil_div(vectors, _TASK_VECTORS))
    sizes = {"partials": partials, "parts": count, "part_step": step, "tasks": tasks}
    factory = "kernelry_matmul.results_kernel:parts_kernel"
    kernel = Kernel(factory, {"activation": p.activation}, p.sum_dtype)
    last = NativeStep(kernel, p.arguments(RESULTS) | sizes, tasks, 4 * CYCLE * vectors)
    y = Matrices(partials, dense_steps(p.batch, p.rows * p.columns), p.columns, 1)
    matrices = {"left": p["left"], "right": p["right"], "y": y}
    return attrs.evolve(p, matrices=matrices, activation=None), step, [last]

"""Plans the copy of the right side into panels: once for a constant, else block by block."""

import math
from typing import Any

import attrs

from kernelry.planning.costs import CYCLE, ceil_div, cpu_of
from kernelry.solvers import Context, Kernel, NativeStep, packed, private
from kernelry_matmul.blocks import Blocks, copy_cycles, round_up
from kernelry_matmul.product import Matrices, Product, dense_steps

_MOST_KIBIBYTES = 2048


def cache_kibibytes(context: Context) -> int:
    """A core's second level, as far as a thread's workspace could fill it."""
    return min(cpu_of(context).l2_bytes >> 10, _MOST_KIBIBYTES)


def is_once(p: Product, context: Context) -> bool:
    return context.prepared and p["right"].buffer.name == "b"


def cycles(blocks: Blocks, context: Context) -> float:
    """For one matrix."""
    return 0 if is_once(blocks.product, context) else _copying_cycles(blocks)


def _copying_cycles(blocks: Blocks) -> float:
    p = blocks.product
    sharing = 2 if blocks.depth_unit > 1 and p["right"].across != 1 else 1  # Words are transposed.
    return 1.5 * copy_cycles(p["right"], p.depth, p.columns, blocks.lanes) / sharing


def plan(blocks: Blocks, context: Context) -> tuple[Blocks, dict[str, Any], list[NativeStep]]:
    """The blocks as the product's kernel is to see them, its arguments, and what to prepare.

    A constant becomes [matrix][block of the sum][panel][row][column].
    """
    p, right = blocks.product, blocks.product["right"]
    if not is_once(p, context):
        room = private("packed", blocks.task_columns * blocks.block_depth, blocks.panel_dtype)
        return blocks, {"packed": room}, []
    pitch = blocks.panels * blocks.narrow + blocks.wide * blocks.lanes
    batch = tuple(length if step else 1 for length, step in zip(p.batch, right.batch))
    size, count = round_up(p.depth, blocks.depth_unit) * pitch, math.prod(batch)
    copy = Matrices(
        packed("right", count * size, blocks.panel_dtype), dense_steps(batch, size), pitch, 1
    )
    # Without the left side's sizes, so that all products with this constant share the step.
    copying = attrs.evolve(p, batch=batch, rows=0, matrices={"right": right, "y": copy})
    options = {"vectors": blocks.width // blocks.lanes, "paired": blocks.depth_unit > 1}
    step = NativeStep(
        Kernel("kernelry_matmul.packing_kernel:pack_kernel", options, p.sum_dtype),
        copying.arguments(("right", "y")) | blocks.panel_arguments(),
        count * ceil_div(p.depth, blocks.block_depth) * blocks.panels,
        CYCLE * count * _copying_cycles(blocks),
    )
    return attrs.evolve(blocks, product=p.having(right=copy)), {"prepared": True}, [step]

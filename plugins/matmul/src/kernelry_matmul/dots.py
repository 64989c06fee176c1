"""Products as dot products, for few rows or few columns."""

from collections.abc import Iterator

import attrs

from kernelry.planning import instructions
from kernelry.planning.costs import ceil_div, target_for
from kernelry.runtime.target import Target
from kernelry.solvers import Context, Solution, private
from kernelry_matmul.blocks import Blocks, copy_cycles
from kernelry_matmul.product import Product
from kernelry_matmul.solver import ProductSolver

_STEPS = 128  # that each lane sums in a block
_MOST_COLUMNS = 1024
_COPIED_COLUMNS = 16


@attrs.frozen
class DotsConfig:
    transposed: bool

    height: int
    width: int
    """The rows and the columns of a tile, which has a vector of sums for each pair."""


def _tile(p: Product, target: Target) -> tuple[int, int]:
    if p.rows == p.columns == 1:
        return 1, 1
    if p.rows == 1:
        return 1, min(8, target.lanes)
    return 4 if p.rows > 2 and target.registers == 32 else 2, min(4, target.lanes)


def _word(p: Product, context: Context) -> str | None:
    """bfloat16 is multiplied in pairs, if it is not copied and the processor gains by that."""
    in_place = p["left"].across == p["right"].down == 1
    able = p.dtype == "bfloat16" and instructions.has_dot_product(p.dtype, context)
    quick = instructions.dot_cycles(p.dtype, target_for(p, context)) < 2
    return p.dtype if in_place and able and quick else None


class Dots(ProductSolver[DotsConfig]):
    """Its vectors lie along the sum. It copies only a side that is not contiguous that way."""

    name = "matmul.dots"

    def likely(self, p: Product, transposed: bool, context: Context) -> Iterator[DotsConfig]:
        yield DotsConfig(transposed, *_tile(p, target_for(p, context)))

    def variations(self, p: Product, config: DotsConfig, context: Context) -> Iterator[DotsConfig]:
        if config.width == 8:
            yield attrs.evolve(config, width=4)

    def _blocks(self, p: Product, config: DotsConfig, context: Context) -> Blocks:
        lanes = target_for(p, context).lanes
        columns = _MOST_COLUMNS if p["right"].down == 1 else _COPIED_COLUMNS
        return Blocks(
            p,
            lanes,
            ceil_div(p.columns, config.width),
            narrow=config.width,
            wide=0,
            most_depth=_STEPS * lanes,
            most_panels=columns // config.width,
            strip_rows=32,
            strip_dtype=None if p["left"].across == 1 else p.sum_dtype,
            panel_dtype=p.sum_dtype,
        )

    def cycles(self, p: Product, config: DotsConfig, context: Context) -> float:
        blocks = self._blocks(p, config, context)
        count = ceil_div(p.rows, config.height)
        rows, width = p.rows / count, config.width
        step = max(rows * width / 2, rows + width) * (1.1 if p.rows <= blocks.strip_rows else 1.3)
        step /= 2 if _word(p, context) else 1
        reducing = rows * (2 * width + 6) + 15
        steps, reductions = ceil_div(p.depth, blocks.lanes), ceil_div(p.depth, blocks.block_depth)
        cycles = count * blocks.panels * (steps * step + reductions * reducing)
        if p["right"].down != 1:
            cycles += 2 * copy_cycles(p["right"].transposed, p.columns, p.depth, blocks.lanes)
        return p.count * cycles + blocks.cycles()

    def solve(self, p: Product, config: DotsConfig, context: Context, seconds: float) -> Solution:
        blocks, own = self._blocks(p, config, context), {}
        if p["right"].down != 1:
            size = blocks.task_columns * blocks.strip_pitch
            own["packed"] = private("packed", size, blocks.panel_dtype)
        tile = {"height": config.height, "width": config.width, "word": _word(p, context)}
        factory = "kernelry_matmul.dots_kernel:dots_kernel"
        return Solution(blocks.steps(factory, tile, own, context.threads, seconds))

"""The solvers for bfloat16, by the instructions that they use."""

from collections.abc import Iterator

import attrs

from kernelry.planning import instructions
from kernelry.planning.costs import ceil_div, target_for
from kernelry.planning.instructions import SIDE
from kernelry.problems import Matmul
from kernelry.solvers import Context, Solution, Verdict, hookimpl, require
from kernelry_matmul import packing
from kernelry_matmul.blocks import Blocks
from kernelry_matmul.panels import Panels
from kernelry_matmul.product import Product
from kernelry_matmul.solver import ProductSolver

_TILE = 2 * SIDE  # rows and columns; also the values that one instruction sums
_DEPTH = 1024


class Pairs(Panels):
    """On AVX-512 BF16."""

    name = "matmul.pairs"
    word = "bfloat16"
    fold = 2

    @hookimpl
    def is_applicable(self, problem: Matmul, context: Context) -> Verdict:
        return require(problem, dtype="bfloat16") and instructions.has_dot_product(
            "bfloat16", context
        )


@attrs.frozen
class AmxConfig:
    transposed: bool

    kibibytes: int
    """Of a block of the right side."""


class Amx(ProductSolver[AmxConfig]):
    """On Intel's matrix unit."""

    name = "matmul.amx"

    @hookimpl
    def is_applicable(self, problem: Matmul, context: Context) -> Verdict:
        return require(problem, dtype="bfloat16") and instructions.has_matrix_unit(
            "bfloat16", context
        )

    def likely(self, p: Product, transposed: bool, context: Context) -> Iterator[AmxConfig]:
        yield AmxConfig(transposed, packing.cache_kibibytes(context) // 2)

    def variations(self, p: Product, config: AmxConfig, context: Context) -> Iterator[AmxConfig]:
        yield attrs.evolve(config, kibibytes=config.kibibytes // 2)

    def blocks(self, p: Product, config: AmxConfig, context: Context) -> Blocks:
        panel_bytes = min(max(p.depth, 4 * _TILE), _DEPTH) * _TILE * p.itemsize
        return Blocks(
            p,
            target_for(p, context).lanes,
            ceil_div(p.columns, _TILE),
            narrow=_TILE,
            wide=0,
            most_depth=_DEPTH,
            most_panels=max((config.kibibytes << 10) // panel_bytes, 1),
            strip_rows=_TILE,
            strip_dtype=p.dtype,
            panel_dtype=p.dtype,
            depth_unit=_TILE,
            overhangs=True,
        )

    def cycles(self, p: Product, config: AmxConfig, context: Context) -> float:
        blocks = self.blocks(p, config, context)
        rows, columns = ceil_div(p.rows, _TILE) * _TILE, blocks.panels * _TILE
        products = instructions.matrix_cycles(rows, columns, p.depth / 2)
        return p.count * (products + packing.cycles(blocks, context)) + blocks.cycles()

    def solve(self, p: Product, config: AmxConfig, context: Context, seconds: float) -> Solution:
        blocks, own, prepare = packing.plan(self.blocks(p, config, context), context)
        factory = "kernelry_matmul.panels_kernel:matrix_kernel"
        return Solution(blocks.steps(factory, {}, own, context.threads, seconds), prepare)

"""The weight gradient in bfloat16, on instructions that multiply two pixels at once."""

import abc
import itertools
from collections.abc import Iterator
from typing import Any

import attrs

from kernelry.planning import instructions, products, tiles
from kernelry.planning.costs import ceil_div, target_for
from kernelry.planning.geometry import Geometry
from kernelry.planning.instructions import SIDE
from kernelry.planning.weight_gradient import GradientConfig, Product
from kernelry.problems import ConvBackwardWeights
from kernelry.solvers import Context, Kernel, Verdict, hookimpl, operands, private, require
from kernelry_gemm.weights import Im2colBackwardWeights


class _PairsBackwardWeights(Im2colBackwardWeights):
    """Packs dy too, with a row for each filter."""

    depths = 512, 256

    @abc.abstractmethod
    def has_instructions(self, context: Context) -> Verdict: ...

    @abc.abstractmethod
    def widths(self, problem: ConvBackwardWeights, context: Context) -> list[int]:
        """The vectors that are worth timing, the likeliest first."""

    @abc.abstractmethod
    def pair_kernel(self, options: dict[str, Any]) -> Kernel: ...

    @abc.abstractmethod
    def product_cycles(self, product: Product, pairs: float) -> float: ...

    @hookimpl
    def is_applicable(self, problem: ConvBackwardWeights, context: Context) -> Verdict:  # type: ignore[override]
        return require(problem.forward, dtype="bfloat16") and self.has_instructions(context)

    @hookimpl
    def get_default_config(self, problem: ConvBackwardWeights, context: Context) -> GradientConfig:
        return GradientConfig(self.widths(problem, context)[0], self.depths[0])

    @hookimpl
    def get_search_space(
        self, problem: ConvBackwardWeights, context: Context
    ) -> Iterator[GradientConfig]:
        space = itertools.product(self.widths(problem, context), self.depths)
        return itertools.starmap(GradientConfig, space)

    def copies_dy(self, product: Product) -> bool:
        return False

    def kernel(self, product: Product, context: Context) -> tuple[Kernel, dict[str, Any]]:
        packing, arguments = super().kernel(product, context)
        row_splits, panel_splits = product.splits(context)
        rows = ceil_div(product.rows, row_splits * SIDE) * SIDE
        pairs = ceil_div(product.depth, 2 * SIDE) * SIDE
        panels = ceil_div(product.panels, panel_splits)
        step = rows * product.width * (product.chunks > 1)
        # As plain bits, values are copied twice as many at a time.
        x, raw = operands(product.problem)["x"], "copied_taps" in arguments
        dtype = "int16" if raw else "bfloat16"
        arguments |= {
            "x": attrs.evolve(x, tensor=attrs.evolve(x.tensor, dtype=dtype)),
            "panel": private("panel", (2 * pairs + SIDE, max(product.width, 4 * SIDE)), dtype),
            "pairs": private("pairs", (rows, pairs | SIDE), "int32"),
            "pair_pitch": pairs | SIDE,
            "waiting": private("waiting", max(panels * step, 2 * SIDE * product.width)),
            "waiting_step": step,
        }
        return self.pair_kernel(dict(packing.options, packing=packing.factory)), arguments

    def panel_cycles(self, product: Product, pixels: float, row_splits: int) -> float:
        g, vectors = product.g, product.config.vectors
        if products.channels_adjacent(product.problem.inputs["x"]):
            length = g.channels * (g.window[2] if g.groups == g.dilation[2] == 1 else 1)
            copies = product.columns / product.panels / length * ceil_div(length, 32) + 0.3
            packing = copies * (2.5 + 20 / g.y_size[2]) + 0.5 * vectors
        else:
            packing = 9 * vectors
        of_dy = 4 * ceil_div(product.rows, SIDE) / min(product.panels, 8)
        return self.product_cycles(product, pixels / 2) + pixels * (row_splits * packing + of_dy)


class DotBackwardWeights(_PairsBackwardWeights):
    """On AVX-512 BF16."""

    name = "gemm.dot_backward_weights"

    def has_instructions(self, context: Context) -> Verdict:
        return instructions.has_dot_product("bfloat16", context)

    def widths(self, problem: ConvBackwardWeights, context: Context) -> list[int]:
        return tiles.likely_widths(Geometry.of(problem.forward).depth, target_for(problem, context))

    def pair_kernel(self, options: dict[str, Any]) -> Kernel:
        return Kernel("kernelry_gemm.pairs_kernel:dot_kernel", options)

    def product_cycles(self, product: Product, pairs: float) -> float:
        vectors, target = product.config.vectors, product.target
        height = products.tile_height(product.rows, vectors, target)
        depth = pairs * instructions.dot_cycles("bfloat16", target)
        return products.panel_cycles(product.rows, depth, height, vectors, target)


class AmxBackwardWeights(_PairsBackwardWeights):
    """On Intel's matrix unit."""

    name = "gemm.amx_backward_weights"
    depths = 256, 512  # The unit needs its panel in the nearest cache.

    def has_instructions(self, context: Context) -> Verdict:
        return instructions.has_matrix_unit("bfloat16", context)

    def widths(self, problem: ConvBackwardWeights, context: Context) -> list[int]:
        return [2 * SIDE // target_for(problem, context).lanes]

    def pair_kernel(self, options: dict[str, Any]) -> Kernel:
        del options["height"]
        return Kernel("kernelry_gemm.pairs_kernel:matrix_kernel", options)

    def product_cycles(self, product: Product, pairs: float) -> float:
        return instructions.matrix_cycles(product.rows, product.width, pairs)

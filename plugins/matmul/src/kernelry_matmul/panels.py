"""Products on the shared micro-kernel, whose vectors lie along the rows of the result."""

from collections.abc import Iterator

import attrs

from kernelry.planning import tiles
from kernelry.planning.costs import ceil_div, cpu_of, target_for
from kernelry.planning.products import list_of
from kernelry.problems.tensor import numpy_dtype
from kernelry.runtime.target import Target
from kernelry.solvers import Context, Kernel, NativeStep, Solution, packed, private
from kernelry_matmul.blocks import Blocks, copy_cycles, round_up
from kernelry_matmul.product import Matrices, Product, dense_steps
from kernelry_matmul.solver import ProductSolver

_DEPTH = 512
_STREAMS = 16


@attrs.frozen
class PanelsConfig:
    transposed: bool

    vectors: int
    """The tile's width. Some panels have one less, so that no vector is idle."""

    depth: int
    """Products summed in registers, at most."""

    kibibytes: int
    """Of a block of the right side, which stays in cache while the left side passes by."""

    packs: bool
    """Whether the right side is copied into panels, or read where it is."""


def _covers(count: int, size: int) -> bool:
    """Whether the fewest tiles of this size or one less make up the count."""
    return ceil_div(count, size) * (size - 1) <= count


def _widths(p: Product, target: Target) -> list[int]:
    vectors = ceil_div(p.columns, target.lanes)
    best = 4 if target.registers == 32 else 2
    widths = sorted(tiles.tile_widths(target), key=lambda width: abs(width - best))
    return [width for width in widths if width <= vectors and _covers(vectors, width)]


def _height(rows: int, vectors: int, target: Target) -> int:
    """Few sizes, so that products share kernels."""
    tallest = min(tiles.tile_rows(vectors, target), 8)
    heights = (tallest, *(height for height in (4, 2) if height < tallest))
    return next((height for height in heights if _covers(rows, height)), tallest)


class Panels(ProductSolver[PanelsConfig]):
    """Takes any product."""

    name = "matmul.panels"

    def likely(self, p: Product, transposed: bool, context: Context) -> Iterator[PanelsConfig]:
        vectors, room = _widths(p, target_for(p, context))[0], cpu_of(context).l2_bytes >> 11
        yield PanelsConfig(transposed, vectors, _DEPTH, room // 2, True)
        if p["right"].across == 1 and not self._is_prepared(p, context):
            pitch = max(abs(p["right"].down), 1) * numpy_dtype(p.dtype).itemsize
            depth = min(max(1 << ((32 << 10) // pitch).bit_length() >> 1, _STREAMS), _DEPTH)
            yield PanelsConfig(transposed, vectors, depth, room, False)

    def variations(
        self, p: Product, config: PanelsConfig, context: Context
    ) -> Iterator[PanelsConfig]:
        for vectors in _widths(p, target_for(p, context))[1:2]:
            yield attrs.evolve(config, vectors=vectors)
        for depth in (128, 256) if config.packs else (8, 32, 128):
            if depth < p.depth:
                yield attrs.evolve(config, depth=depth)
        if p.depth * p.columns > 1 << 15:
            yield attrs.evolve(config, kibibytes=config.kibibytes // 2)
            yield attrs.evolve(config, kibibytes=config.kibibytes * 2)

    def _is_prepared(self, p: Product, context: Context) -> bool:
        return context.prepared and p["right"].buffer.name == "b"

    def _blocks(self, p: Product, config: PanelsConfig, context: Context) -> Blocks:
        target = target_for(p, context)
        vectors = ceil_div(p.columns, target.lanes)
        panels = ceil_div(vectors, config.vectors)
        depth = min(p.depth, config.depth)
        panel_bytes = max(depth, 32) * config.vectors * target.lanes * numpy_dtype(p.dtype).itemsize
        in_place = p["left"].across == 1 and p.dtype == p.sum_dtype
        return Blocks(
            p,
            target.lanes,
            panels,
            narrow=(config.vectors - 1) * target.lanes,
            wide=vectors - panels * (config.vectors - 1),
            most_depth=config.depth,
            most_panels=max((config.kibibytes << 10) // panel_bytes, 1),
            strip_rows=48,
            strip_dtype=None if in_place else p.sum_dtype,
        )

    def cycles(self, p: Product, config: PanelsConfig, context: Context) -> float:
        target, blocks = target_for(p, context), self._blocks(p, config, context)
        height = _height(p.rows, config.vectors, target)
        count = ceil_div(p.rows, height)
        rows = max(p.rows / count, height - 1)
        vectors = ceil_div(p.columns, target.lanes) / blocks.panels
        step = tiles.step_cycles(rows, vectors) * (1 if config.packs else 1.1)
        tile = p.depth * step + ceil_div(p.depth, blocks.block_depth) * (1.5 * rows * vectors + 15)
        cycles = count * blocks.panels * tile
        if config.packs and not self._is_prepared(p, context):
            cycles += 2 * copy_cycles(p["right"], p.depth, p.columns, target.lanes)
        return p.count * cycles + blocks.cycles()

    def solve(self, p: Product, config: PanelsConfig, context: Context, seconds: float) -> Solution:
        target, blocks, prepare = target_for(p, context), self._blocks(p, config, context), []
        tile = {"height": _height(p.rows, config.vectors, target), "vectors": config.vectors}
        if not config.packs:
            tile["ragged"] = p.columns % target.lanes > 0
            factory = "kernelry_matmul.panels_kernel:in_place_kernel"
            return Solution(blocks.steps(factory, tile, {}, context.threads, seconds))
        lines = 8192 * (p.depth * p.columns > 1 << 16)
        own = {
            "forecast": list_of("forecast", lines),
            "most_lines": lines,
            "rows_per_step": tile["height"],
        }
        if self._is_prepared(p, context):
            right, step = _pack(blocks)
            blocks, prepare = attrs.evolve(blocks, product=p.having(right=right)), [step]
            own["prepared"] = True
        else:
            own["packed"] = private("packed", blocks.task_columns * blocks.block_depth, p.dtype)
        factory = "kernelry_matmul.panels_kernel:panels_kernel"
        return Solution(blocks.steps(factory, tile, own, context.threads, seconds), prepare)


def _pack(blocks: Blocks) -> tuple[Matrices, NativeStep]:
    """The right side as [matrix][block of the sum][panel][row], and the step that makes it."""
    p, right = blocks.product, blocks.product["right"]
    pitch = blocks.panels * blocks.narrow + blocks.wide * blocks.lanes
    batch = tuple(length if step else 1 for length, step in zip(p.batch, right.batch))
    size = round_up(p.depth, blocks.depth_unit) * pitch
    result = Matrices(packed("right", (*batch, size), p.dtype), dense_steps(batch, size), pitch, 1)
    # Without the left side's sizes, so that all products with this operand share the step.
    copying = attrs.evolve(p, batch=batch, rows=0, matrices={"right": right, "y": result})
    arguments = copying.arguments(("right", "y")) | blocks.panel_arguments()
    tasks = copying.count * ceil_div(p.depth, blocks.block_depth) * blocks.panels
    kernel = Kernel("kernelry_matmul.panels_kernel:pack_kernel", {}, p.sum_dtype)
    return result, NativeStep(kernel, arguments, tasks, 2e-10 * copying.count * size)

"""Products on the shared micro-kernel, whose vectors lie along the rows of the result."""

from collections.abc import Iterator
from typing import ClassVar

import attrs

from kernelry.planning import instructions, tiles
from kernelry.planning.costs import ceil_div, cpu_of, target_for
from kernelry.planning.products import list_of
from kernelry.problems.tensor import numpy_dtype
from kernelry.runtime.target import Target
from kernelry.solvers import Context, Solution
from kernelry_matmul import packing
from kernelry_matmul.blocks import Blocks
from kernelry_matmul.product import Product
from kernelry_matmul.solver import ProductSolver

_DEPTH = 512
_STRIP_ROWS = 48
_FEW_ROWS = 8
_FORECAST_LINES = 4096
_FORECAST_CYCLES = 0.2  # in each step
_UNPACKED_MARGIN = 1.15  # for rows that come from afar, and collide in the cache
_NEAR_BYTES = 32 << 10  # Rows within so many are one stream to the hardware's prefetcher.


@attrs.frozen
class PanelsConfig:
    transposed: bool

    vectors: int
    """The tile's width. Some panels have one less, so that no vector is idle."""

    depth: int
    """Products summed in registers, at most."""

    kibibytes: int
    """Of a block of the right side, which stays in cache while the left side passes by."""

    packs: bool = True
    """Whether the right side is copied into panels, or read where it is."""


def _covers(count: int, size: int) -> bool:
    """Whether the fewest tiles of this size or one less make up the count."""
    return ceil_div(count, size) * (size - 1) <= count


def _widths(p: Product, packs: bool, target: Target) -> list[int]:
    """The likeliest first. A row or two need a wide tile, if they stream the right side."""
    vectors, best = ceil_div(p.columns, target.lanes), target.registers // 8
    widths = sorted(tiles.tile_widths(target), key=lambda width: abs(width - best))
    widths = [2 * best] * (p.rows <= 2 and not packs) + [w for w in widths if w <= vectors]
    return [width for width in widths if _covers(vectors, width)]


def _height(rows: int, vectors: int, target: Target) -> int:
    """Few sizes, so that products share kernels."""
    tallest = min(tiles.tile_rows(vectors, target), 8)
    lower = [height for height in (4, 2) if height < tallest and rows < 2 * tallest]
    return next((height for height in (tallest, *lower) if _covers(rows, height)), tallest)


def _is_cached(p: Product, context: Context) -> bool:
    """Whether all of a right matrix stays in a core's own cache."""
    return p.depth * abs(p["right"].down) * p.itemsize <= cpu_of(context).l2_bytes // 4


def _depth_in_place(p: Product, context: Context) -> int:
    """Each row of a block is a stream from memory. Few can be followed at once, but each block
    has to load and store its sums."""
    if _is_cached(p, context):
        return _DEPTH
    near = _NEAR_BYTES // (abs(p["right"].down) * p.itemsize)
    streams = 16 if p.rows <= 2 else 32 if p.rows <= 8 else 64
    return min(max(1 << near.bit_length() >> 1, streams), _DEPTH)


class Panels(ProductSolver[PanelsConfig]):
    """Takes any product. It packs the right side, unless that is small or few rows would use it."""

    name = "matmul.panels"

    word: ClassVar[str | None] = None
    """The kind of `simd.dots`, if each lane multiplies several values at once."""

    fold: ClassVar[int] = 1
    """The values in a word."""

    def likely(self, p: Product, transposed: bool, context: Context) -> Iterator[PanelsConfig]:
        target, room = target_for(p, context), packing.cache_kibibytes(context) // 4
        config = PanelsConfig(transposed, _widths(p, True, target)[0], _DEPTH * self.fold, room)
        # A copy of the left side is made anew for each block.
        yield attrs.evolve(config, kibibytes=2 * room) if self._strip_dtype(p, config) else config
        maskable = target.has_masks or p.itemsize >= 4 or p.columns % target.lanes == 0
        if p["right"].across == 1 and maskable and not (self.word or packing.is_once(p, context)):
            vectors, depth = _widths(p, False, target)[0], _depth_in_place(p, context)
            yield PanelsConfig(transposed, vectors, depth, 2 * room, packs=False)

    def variations(
        self, p: Product, config: PanelsConfig, context: Context
    ) -> Iterator[PanelsConfig]:
        for vectors in _widths(p, config.packs, target_for(p, context))[1:2]:
            yield attrs.evolve(config, vectors=vectors)
        for depth in config.depth // 4, config.depth // 2, config.depth * 2:
            if 8 <= depth <= _DEPTH * self.fold and min(depth, config.depth) < p.depth:
                yield attrs.evolve(config, depth=depth)
        if config.packs and 2 * p.depth * p.columns * p.itemsize > config.kibibytes << 10:
            for share in 2, 4, 8:
                yield attrs.evolve(config, kibibytes=packing.cache_kibibytes(context) // share)

    def blocks(self, p: Product, config: PanelsConfig, context: Context) -> Blocks:
        lanes = target_for(p, context).lanes
        vectors = ceil_div(p.columns, lanes)
        panels = ceil_div(vectors, config.vectors)
        # Few rows wait for memory, and many for the arithmetic, which widening would add to.
        dtype = p.dtype if self.word or not config.packs or p.rows <= _FEW_ROWS else p.sum_dtype
        row_bytes = config.vectors * lanes * numpy_dtype(dtype).itemsize
        # A shallow block is no wider than the sums of a strip allow.
        panel_bytes = max(min(p.depth, config.depth), 4 * min(p.rows, _STRIP_ROWS), 32) * row_bytes
        return Blocks(
            p,
            lanes,
            panels,
            narrow=(config.vectors - 1) * lanes,
            wide=vectors - panels * (config.vectors - 1),
            most_depth=config.depth,
            most_panels=max((config.kibibytes << 10) // panel_bytes, 1),
            strip_rows=_STRIP_ROWS,
            strip_dtype=self._strip_dtype(p, config),
            panel_dtype=dtype,
            depth_unit=self.fold,
        )

    def _strip_dtype(self, p: Product, config: PanelsConfig) -> str | None:
        """The left side is copied if tiles would fetch its lines, or widen it, again and again."""
        across = p["left"].across
        if self.word:
            return None if across == 1 and p.depth % self.fold == 0 else p.dtype
        near = across == 1 or (not config.packs and min(p.rows, abs(across)) <= 16)
        wide = p.dtype == p.sum_dtype or (not config.packs and p.depth * p.columns <= 256)
        return None if near and wide else p.sum_dtype

    def cycles(self, p: Product, config: PanelsConfig, context: Context) -> float:
        target, blocks = target_for(p, context), self.blocks(p, config, context)
        height = _height(p.rows, config.vectors, target)
        count = ceil_div(p.rows, height)
        rows = max(p.rows / count, height - 1)
        vectors = ceil_div(p.columns, target.lanes) / blocks.panels
        step = tiles.step_cycles(rows, vectors) + _FORECAST_CYCLES * config.packs
        if self.word:
            step *= instructions.dot_cycles(self.word, target) / self.fold
        elif blocks.panel_dtype != p.sum_dtype:
            step += vectors / 2  # for widening
        tile = p.depth * step + ceil_div(p.depth, blocks.block_depth) * (1.5 * rows * vectors + 15)
        cycles = count * blocks.panels * tile
        if config.packs:
            cycles += packing.cycles(blocks, context)
        elif not _is_cached(p, context):
            cycles *= _UNPACKED_MARGIN
        return p.count * cycles + blocks.cycles()

    def solve(self, p: Product, config: PanelsConfig, context: Context, seconds: float) -> Solution:
        target, blocks = target_for(p, context), self.blocks(p, config, context)
        height = _height(p.rows, config.vectors, target)
        tile = {"height": height, "vectors": config.vectors}
        if not config.packs:
            factory = "kernelry_matmul.panels_kernel:in_place_kernel"
            tile["ragged"] = p.columns % target.lanes > 0
            return Solution(blocks.steps(factory, tile, {}, context.threads, seconds))
        far = p.depth * (p.rows + p.columns) * p.itemsize > cpu_of(context).l2_bytes // 2
        lines = _FORECAST_LINES if far and p.rows > height else 0
        blocks, own, prepare = packing.plan(blocks, context)
        own |= {"forecast": list_of("forecast", lines), "most_lines": lines}
        own["step_products"] = height * self.fold
        factory, options = (
            "kernelry_matmul.panels_kernel:packed_kernel",
            {**tile, "word": self.word},
        )
        return Solution(blocks.steps(factory, options, own, context.threads, seconds), prepare)

"""Plans a convolution as a product of pixels with packed panels, for `simd.panels` to run."""

import itertools
import math
from collections.abc import Iterator, Mapping
from typing import Any

import attrs

from kernelry.planning import costs, tiles
from kernelry.planning.costs import ceil_div, even_block, target_for
from kernelry.planning.geometry import Geometry
from kernelry.planning.packing import pack_weights, packing_seconds
from kernelry.problems import ConvProblem
from kernelry.solvers import Context, Kernel, NativeStep, Solution, private

_FEW_WEIGHTS = 2048  # A pixel is then so quick that a task needs more of them.
_MOST_WISHES = 4096
_NARROW_CYCLES = {"float16": 1.1, "bfloat16": 1.1, "int8": 1.8, "uint8": 1.8}  # against float32
_TASKS_PER_THREAD = 4  # so that the others can help a thread that falls behind


@attrs.frozen
class PanelConfig:
    vectors: int
    """The tile's width."""

    pixels: int
    """Output pixels in a task, at most. Their input stays in cache while the weights pass by."""

    depth: int
    """Products summed in registers, at most. So many rows of a panel stay in cache."""

    def within(self, pixels: int) -> "PanelConfig":
        """For a solver whose scratch space holds no more pixels than that."""
        return attrs.evolve(self, pixels=max(1, min(self.pixels, pixels)))


def default_config(problem: ConvProblem, context: Context) -> PanelConfig:
    vectors = tiles.best_width(problem.w[0] // problem.groups, target_for(problem, context))
    return PanelConfig(vectors, 384 if math.prod(problem.w) <= _FEW_WEIGHTS else 96, 512)


def search_space(problem: ConvProblem, context: Context) -> Iterator[PanelConfig]:
    g = Geometry.of(problem)
    widths = tiles.likely_widths(g.filters, target_for(problem, context))
    pixels = [96, *(n for n in (24, 48, 192, 384) if n < 2 * g.batch * g.y_pixels)]
    depths = [512, *([128] if g.depth > 128 else []), *([2048] if g.depth > 512 else [])]
    return itertools.starmap(PanelConfig, itertools.product(widths, pixels, depths))


def depth_arguments(segments: int, run: int, most: int) -> dict[str, int]:
    """Cut a sum of `segments` contiguous runs into blocks of whole runs, or of parts of one."""
    return {
        "segments": segments,
        "run": run,
        "segment_block": even_block(segments, most // run),
        "run_block": even_block(run, most),
    }


def partial_arguments(problem: ConvProblem, values: int) -> dict[str, Any]:
    """Room for unfinished sums, unless they can wait in y."""
    narrow = problem.outputs["y"].dtype != problem.sum_dtype
    return {"partials": private("partials", values, problem.sum_dtype)} if narrow else {}


def wish_arguments(problem: ConvProblem, cache_bytes: float) -> dict[str, Any]:
    """For `simd.prefetch.Wishes`, which takes none if the images fit in a cache that near."""
    nbytes = problem.inputs["x"].nbytes + problem.outputs["y"].nbytes
    most = _MOST_WISHES if nbytes > cache_bytes else 0
    return {"wishes": private("wishes", _MOST_WISHES + 3, "int64"), "most_wishes": most}


def share_work(pixels: int, most: int, panels: int, threads: int) -> tuple[int, int]:
    """Blocks of at most so many pixels, and splits of the panels, that keep all threads busy."""
    blocks = ceil_div(pixels, most)
    if threads == 1:
        return blocks, 1
    if blocks >= _TASKS_PER_THREAD * threads or panels == 1:
        return min(ceil_div(blocks, threads) * threads, pixels), 1

    def idle(split: tuple[int, int]) -> float:
        rounds = ceil_div(split[0] * split[1], threads)
        # Each further block reads the weights again, and each further split the input.
        return rounds * (ceil_div(pixels, split[0]) + 4) * (ceil_div(panels, split[1]) + 0.05)

    more_blocks = range(blocks, min(blocks + threads, pixels + 1))
    return min(itertools.product(more_blocks, range(1, min(panels, threads) + 1)), key=idle)


def panel_seconds(
    problem: ConvProblem,
    context: Context,
    config: PanelConfig,
    segments: int,
    extra: float,
    share: float = 1.0,
) -> float:
    """`extra` is the cycles that the solver spends on finding each pixel's input, and `share`
    the part of the products that it really does."""
    g, target = Geometry.of(problem), target_for(problem, context)
    pixels, width = g.batch * g.y_pixels, config.vectors * target.lanes
    panels = g.groups * ceil_div(g.filters, width)
    blocks = ceil_div(pixels, config.pixels)
    block = tiles.product_cycles(
        ceil_div(pixels, blocks), g.filters, g.depth, config.vectors, target
    )
    product = share * g.groups * blocks * block * _NARROW_CYCLES.get(problem.dtype, 1)
    rows = tiles.tile_rows(config.vectors, target)
    # Starting a segment takes a load for each row, which only a wide tile's arithmetic hides.
    loops = (3 + rows / config.vectors**2) * segments * panels * ceil_div(pixels, rows)
    seconds = costs.streaming_seconds(problem, context, product + loops + extra * pixels)
    return seconds + (0 if context.prepared else packing_seconds(panels * width * g.depth, context))


def panel_solution(
    problem: ConvProblem,
    context: Context,
    config: PanelConfig,
    kernel: Kernel,
    arguments: Mapping[str, Any],
    *,
    segments: int,
    blocks: int | None = None,
    block_pixels: int = 0,
) -> Solution:
    """The kernel gets the options `rows`, `vectors` and `activation` besides its own.

    Unless the solver has its own `blocks` of up to `block_pixels`, they are even shares of all
    images' pixels.
    """
    g, target = Geometry.of(problem), target_for(problem, context)
    width = config.vectors * target.lanes
    panels = ceil_div(g.filters, width)
    weights, pack = pack_weights(problem, context, g.groups, width, width)
    pixels, most = (blocks, 1) if blocks else (g.batch * g.y_pixels, config.pixels)
    blocks, splits = share_work(pixels, most, g.groups * panels, context.threads)
    most_pixels = block_pixels or ceil_div(pixels, blocks)
    tile = {
        "rows": tiles.tile_rows(config.vectors, target),
        "vectors": config.vectors,
        "activation": problem.activation,
    }
    step = NativeStep(
        Kernel(kernel.factory, tile | dict(kernel.options), problem.sum_dtype),
        {
            **g.arguments(problem),
            **depth_arguments(segments, g.depth // segments, config.depth),
            "blocks": blocks,
            "splits": splits,
            **wish_arguments(problem, costs.NEAR_BYTES),
            **weights,
            "panels": panels,
            "pixels": g.batch * g.y_pixels,
            **partial_arguments(problem, most_pixels * width),
            **arguments,
        },
        blocks * splits,
        panel_seconds(problem, attrs.evolve(context, prepared=True), config, segments, 0),
    )
    return Solution([step], [pack])

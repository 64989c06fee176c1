"""Channels first: the weights as they are, times a matrix with a column for each pixel."""

import itertools
import math
from collections.abc import Iterator

import attrs

from kernelry.planning import costs, layouts, tiles
from kernelry.planning.costs import ceil_div, target_for
from kernelry.planning.geometry import Geometry
from kernelry.planning.panels import depth_arguments, partial_arguments, share_work, wish_arguments
from kernelry.planning.products import flat_geometry, is_matrix
from kernelry.planning.solver import needs_floats
from kernelry.problems import ConvProblem
from kernelry.solvers import (
    Context,
    Kernel,
    NativeStep,
    Refusal,
    Solution,
    Verdict,
    hookimpl,
    operands,
    private,
)

_FEW_FILTERS = 48
_TASK_WEIGHTS = 4096  # With fewer weights, a task takes several panels.


@attrs.frozen
class PlanesConfig:
    vectors: int
    """The pixels in a task, in vectors."""

    depth: int
    """Rows of the pixels' matrix that are built at a time, at most."""

    in_place: bool
    """Whether that matrix is read from x, where x is one, and not copied together first."""


class Planes:
    """Packs no weights, and writes y in place. Any geometry."""

    name = "gemm.planes"
    primitive = "conv"
    extras = ("residual", "cropping")

    @hookimpl
    def is_applicable(self, problem: ConvProblem) -> Verdict:
        if not layouts.suits(problem, channels_last=False):
            return Refusal("needs channels first, got channels last")
        return needs_floats(problem)

    @hookimpl
    def get_default_config(self, problem: ConvProblem, context: Context) -> PlanesConfig:
        g = Geometry.of(problem)
        # Planes that lie a large power of two apart push each other out of the cache.
        in_place = is_matrix(g) and (g.filters <= _FEW_FILTERS or g.x_pixels % 128 > 0)
        return PlanesConfig(target_for(problem, context).registers // 8, 512, in_place)

    @hookimpl
    def get_search_space(self, problem: ConvProblem, context: Context) -> Iterator[PlanesConfig]:
        g, widths = Geometry.of(problem), tiles.tile_widths(target_for(problem, context))[-2:]
        depths = [512, *(depth for depth in (128, 256) if depth < g.depth)]
        space = itertools.product(widths, depths, {False, is_matrix(g)})
        return itertools.starmap(PlanesConfig, space)

    @hookimpl
    def estimate_seconds(
        self, problem: ConvProblem, context: Context, config: PlanesConfig
    ) -> float:
        g, target = flat_geometry(problem), target_for(problem, context)
        vectors = ceil_div(g.y_pixels, target.lanes)
        panels = ceil_div(vectors, config.vectors)
        width = max(vectors / panels, config.vectors - 1)
        rows = _rows(problem, config, context)
        row_tiles = ceil_div(g.filters, rows)
        height = max(g.filters / row_tiles, rows - 1)
        tile = g.depth * tiles.step_cycles(height, width) + 4 * height * width + 10
        per_line = ceil_div(g.y_size[2], target.lanes) + panels * g.y_size[2] / g.y_pixels
        copy = {1: 3, 2: 5}.get(g.stride[2], 3 * target.lanes)
        copies = g.taps * g.y_size[0] * g.y_size[1] * per_line * (copy * g.channels + 15)
        if config.in_place:
            copies /= panels
        cycles = g.batch * g.groups * (panels * (row_tiles * tile + 100) + copies)
        return costs.streaming_seconds(problem, context, cycles)

    @hookimpl
    def get_solution(
        self, problem: ConvProblem, context: Context, config: PlanesConfig
    ) -> Solution:
        g, lanes = flat_geometry(problem), target_for(problem, context).lanes
        rows, panels = _rows(problem, config, context), ceil_div(g.y_pixels, config.vectors * lanes)
        in_task, columns = ceil_div(_TASK_WEIGHTS, g.filters * g.depth), g.batch * g.groups * panels
        blocks, splits = share_work(
            columns, in_task, ceil_div(g.filters, 4 * rows), context.threads
        )
        order = (g.taps, g.channels) if problem.w_channels_last else (g.channels, g.taps)
        if g.taps == 1:
            order = 1, g.channels
        arguments = {
            **g.arguments(problem),
            **depth_arguments(*order, config.depth),
            "blocks": blocks,
            "splits": splits,
            "w": operands(problem)["w"],
            "taps_first": problem.w_channels_last or g.taps == 1,
            **wish_arguments(problem, costs.NEAR_BYTES if is_matrix(g) else math.inf),
            "in_place": config.in_place,
            "panels": panels,
            "matrix": private(
                "matrix", (min(config.depth, g.depth), config.vectors * lanes), problem.dtype
            ),
            **partial_arguments(problem, ceil_div(g.filters, splits) * config.vectors * lanes),
        }
        options = {
            "rows": rows,
            "vectors": config.vectors,
            "stride": g.run_kind,
            "activation": problem.activation,
        }
        kernel = Kernel("kernelry_gemm.planes_kernel:planes_kernel", options, problem.sum_dtype)
        seconds = self.estimate_seconds(problem, context, config)
        return Solution([NativeStep(kernel, arguments, blocks * splits, seconds)])


def _rows(problem: ConvProblem, config: PlanesConfig, context: Context) -> int:
    return min(
        Geometry.of(problem).filters, tiles.tile_rows(config.vectors, target_for(problem, context))
    )

"""Depthwise layers and small groups, with several groups side by side in a vector."""

import math
from collections.abc import Iterator

import attrs

from kernelry.planning import costs, layouts
from kernelry.planning.costs import ceil_div, cpu_of, target_for
from kernelry.planning.geometry import Geometry, zeros
from kernelry.planning.packing import pack_weights, packing_seconds
from kernelry.planning.panels import share_work, wish_arguments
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
    private,
)

_DEEPEST = 8192  # A longer sum in one register would not keep the accuracy promise.
_MOST_UNROLLED = 64  # multiplications for each pixel of a tile
_STRIP_TILES = 16
_MOST_ADDRESSES = 1 << 17
_TASK_VECTORS = 4096


@attrs.frozen
class ChannelwiseConfig:
    pixels: int
    """Outputs of a row that are summed at once."""


class Channelwise:
    """Loads each input once for all the taps of a window's row."""

    name = "direct.channelwise"
    primitive = "conv"
    extras = ("residual", "cropping")

    @hookimpl
    def is_applicable(self, problem: ConvProblem, context: Context) -> Verdict:
        g, lanes = Geometry.of(problem), target_for(problem, context).lanes
        if max(g.channels, g.filters) > lanes:
            return Refusal(
                f"needs at most {lanes} channels and filters in a group, got {g.channels} and "
                f"{g.filters}"
            )
        if g.depth > _DEEPEST:
            return Refusal(f"needs at most {_DEEPEST} weights in a filter, got {g.depth}")
        return needs_floats(problem)

    @hookimpl
    def get_default_config(self, problem: ConvProblem, context: Context) -> ChannelwiseConfig:
        # A long strided tile would ask for more memory at once than can be under way.
        roomy = target_for(problem, context).registers == 32 and max(problem.stride) == 1
        return ChannelwiseConfig(14 if roomy else 8)

    @hookimpl
    def get_search_space(
        self, problem: ConvProblem, context: Context
    ) -> Iterator[ChannelwiseConfig]:
        most = min(Geometry.of(problem).y_size[2], target_for(problem, context).registers // 2)
        return (ChannelwiseConfig(pixels) for pixels in (4, 8, 14) if pixels <= most)

    @hookimpl
    def estimate_seconds(
        self, problem: ConvProblem, context: Context, config: ChannelwiseConfig
    ) -> float:
        g, lanes = Geometry.of(problem), target_for(problem, context).lanes
        vectors = ceil_div(g.groups, _groups_in_vector(g, lanes))
        packing = 0 if context.prepared else packing_seconds(vectors * lanes * g.depth, context)
        transposing = layouts.transposing_seconds(problem, context)
        return _seconds(problem, context, config) + packing + transposing

    @hookimpl
    def get_solution(
        self, problem: ConvProblem, context: Context, config: ChannelwiseConfig
    ) -> Solution:
        return layouts.through_channels_last(
            problem, context, lambda piece: _solve(piece, context, config)
        )


def _sizes(config: ChannelwiseConfig) -> tuple[int, ...]:
    """The smaller tiles finish a row."""
    return tuple(ceil_div(config.pixels, part) for part in (1, 2, 4))


def _groups_in_vector(g: Geometry, lanes: int) -> int:
    return lanes // max(g.channels, g.filters)


def _unrolled(g: Geometry) -> tuple[int, int]:
    """The taps that share their loads, and the loads from one output to the next."""
    if g.dilation[2] > 1:
        return 1, 1
    most = min(g.window[2], _MOST_UNROLLED // g.channels)
    taps = max(count for count in range(1, most + 1) if g.window[2] % count == 0)
    return (taps, g.stride[2]) if g.stride[2] < taps else (1, 1)


def _strip_columns(problem: ConvProblem, context: Context, config: ChannelwiseConfig) -> int:
    """Images are walked in strips, if possible so narrow that a window's rows stay in L1."""
    g = Geometry.of(problem)
    tile_bytes = 4 * problem.x[1] * config.pixels * g.stride[2] * g.window[0] * g.window[1]
    tiles = cpu_of(context).l1_bytes // 2 // tile_bytes or _STRIP_TILES
    most = max(1, _MOST_ADDRESSES * _unrolled(g)[0] // g.taps // config.pixels - 3)
    return min(g.y_size[2], min(tiles, _STRIP_TILES, most) * config.pixels)


def _seconds(problem: ConvProblem, context: Context, config: ChannelwiseConfig) -> float:
    g, lanes = Geometry.of(problem), target_for(problem, context).lanes
    (taps, stride), columns = _unrolled(g), _strip_columns(problem, context, config)
    tiles, segments = ceil_div(g.y_size[2], config.pixels), g.taps // taps
    pixels = max(g.y_size[2] / tiles, 2)
    loads = (pixels - 1) * stride + taps
    shuffles = 0 if g.channels == g.filters == 1 else loads * g.channels / 2
    products = max(pixels, 6) * taps * g.channels / 2
    tile = segments * (max(products + 0.7 * shuffles, loads) + 4) + 2 * pixels + 10
    vectors = ceil_div(g.groups, _groups_in_vector(g, lanes))
    row = tiles * (vectors * tile + 2 * segments) + ceil_div(g.y_size[2], columns) * (
        12 * segments + 30
    )
    return costs.streaming_seconds(problem, context, g.batch * math.prod(g.y_size[:2]) * row)


def _solve(problem: ConvProblem, context: Context, config: ChannelwiseConfig) -> Solution:
    g, lanes = Geometry.of(problem), target_for(problem, context).lanes
    (taps, stride), together = _unrolled(g), _groups_in_vector(g, lanes)
    vectors = ceil_div(g.groups, together)
    weights, pack = pack_weights(problem, context, 1, together * g.filters, lanes)
    columns = _strip_columns(problem, context, config)
    strips = ceil_div(g.y_size[2], columns)
    lines = g.batch * math.prod(g.y_size[:2]) * strips
    per_task = ceil_div(_TASK_VECTORS, columns * vectors)
    blocks, splits = share_work(lines, per_task, ceil_div(vectors, 4), context.threads)
    pitch = (columns + config.pixels) * stride + taps + lanes
    arguments = {
        **g.arguments(problem),
        "blocks": blocks,
        "splits": splits,
        **wish_arguments(problem, costs.NEAR_BYTES),
        **weights,
        "vectors": vectors,
        "segments": g.taps // taps,
        "lines": lines,
        "strips": strips,
        "columns": columns,
        "addresses": private("addresses", g.taps // taps * pitch, "int64"),
        "pitch": pitch,
        "zeros": zeros(problem.x[1], problem.dtype),
    }
    options = {
        "channels": g.channels,
        "filters": g.filters,
        "taps": taps,
        "stride": stride,
        "sizes": _sizes(config),
        "activation": problem.activation,
    }
    kernel = Kernel(
        "kernelry_direct.channelwise_kernel:channelwise_kernel", options, problem.sum_dtype
    )
    step = NativeStep(kernel, arguments, blocks * splits, _seconds(problem, context, config))
    return Solution([step], [pack])

"""Depthwise layers, small groups, and layers with few filters, and their data gradients."""

from collections.abc import Iterable
from typing import Any

from kernelry.planning import costs, layouts
from kernelry.planning.costs import ceil_div
from kernelry.planning.geometry import bias_of, zeros
from kernelry.planning.panels import share_work
from kernelry.planning.solver import ChannelsLastSolver
from kernelry.problems import ConvBackwardData, ConvBackwardWeights, ConvProblem, Problem
from kernelry.solvers import (
    Buffer,
    Context,
    Kernel,
    NativeStep,
    Solution,
    Verdict,
    hookimpl,
    operands,
    packed,
)
from kernelry_direct.channelwise.cost import walk_cycles
from kernelry_direct.channelwise.packing import packing_cycles
from kernelry_direct.channelwise.pieces import in_pieces
from kernelry_direct.channelwise.plan import plan_for
from kernelry_direct.sliding import (
    TileConfig,
    configs_for,
    level_arguments,
    margin,
)

_PACKAGE = "kernelry_direct.channelwise"
_CLEARLY = 0.92
_TASK_CYCLES = 30_000


class ChannelwiseSolver:
    @hookimpl
    def is_applicable(self, problem: Problem, context: Context) -> Verdict:
        return plan_for(problem, context, configs_for(problem, context)[0]).verdict()

    @hookimpl
    def get_default_config(self, problem: Problem, context: Context) -> TileConfig:
        """The smaller tile only where it clearly fits the rows better: it is another kernel."""
        configs = configs_for(problem, context)
        of_weights = isinstance(problem, ConvBackwardWeights)
        usual, smaller = (walk_cycles(plan_for(problem, context, c), of_weights) for c in configs)
        return configs[smaller < _CLEARLY * usual]

    @hookimpl
    def get_search_space(self, problem: Problem, context: Context) -> Iterable[TileConfig]:
        return configs_for(problem, context)


class Channelwise(ChannelwiseSolver, ChannelsLastSolver[TileConfig]):
    """Loads each input once for all the taps of a window's row."""

    name = "direct.channelwise"
    version = 2

    def seconds(self, problem: ConvProblem, context: Context, config: TileConfig) -> float:
        return _correlating_seconds(problem, context, config)

    def solve(self, problem: ConvProblem, context: Context, config: TileConfig) -> Solution:
        buffers = {"bias": bias_of(problem), **operands(problem)}
        return _correlate(problem, context, config, buffers, problem.activation)


class ChannelwiseBackwardData(ChannelwiseSolver):
    """Writes all phases of a stride in one pass over dx."""

    name = "direct.channelwise_backward_data"
    primitive = "conv_backward_data"

    @hookimpl
    def estimate_seconds(
        self, problem: ConvBackwardData, context: Context, config: TileConfig
    ) -> float:
        transposing = layouts.transposing_seconds(problem.forward, context)
        return _correlating_seconds(problem, context, config) + transposing

    @hookimpl
    def get_solution(
        self, problem: ConvBackwardData, context: Context, config: TileConfig
    ) -> Solution:
        def solve(piece: ConvBackwardData, given: dict[str, Buffer], _: bool) -> Solution:
            bias = given.get("bias") or zeros(problem.forward.x[1], problem.dtype)
            buffers = {"bias": bias, "x": given["dy"], "w": given["w"], "y": given["dx"]}
            return _correlate(piece, context, config, buffers, None)

        return in_pieces(problem, context, solve)


def _correlating_seconds(problem: Problem, context: Context, config: TileConfig) -> float:
    plan = plan_for(problem, context, config)
    packing = 0 if context.prepared else costs.seconds(packing_cycles(plan.c, plan.lanes))
    seconds = costs.streaming_seconds(problem, context, walk_cycles(plan, of_weights=False))
    return margin(plan.c.g, plan.lanes.width) * (seconds + packing)


def _correlate(
    problem: Any,
    context: Context,
    config: TileConfig,
    buffers: dict[str, Buffer],
    activation: str | None,
) -> Solution:
    plan = plan_for(problem, context, config)
    lanes, (walk, places), dtype = plan.lanes, plan.arguments(), problem.sum_dtype
    pixel_step = plan.c.g.groups * plan.c.g.channels
    weights = {
        "packed": packed("weights", lanes.vectors * lanes.depth * lanes.width, dtype),
        "not_finite": packed("not_finite", lanes.vectors, "int64"),
        "zeros": packed("padding", pixel_step + lanes.width, problem.dtype),
        "depth": lanes.depth,
    }
    constants = {name: b for name, b in buffers.items() if name in ("w", "w_zero", "x_zero")}
    steps = {"pixel_step": pixel_step, "filter_step": plan.c.w_steps[0]}
    pack = NativeStep(
        Kernel(f"{_PACKAGE}.packing_kernel:pack_kernel", {}, dtype),
        {**weights, **places, **constants, **steps},
        lanes.vectors,
        costs.seconds(packing_cycles(plan.c, plan.lanes)),
    )
    cycles = walk_cycles(plan, of_weights=False)
    task_lines = max(int(_TASK_CYCLES * plan.lines * plan.splits / cycles), 4)
    blocks, splits = share_work(plan.lines, task_lines, ceil_div(lanes.vectors, 4), context.threads)
    splits = max(splits, plan.splits)
    arguments = {
        **walk,
        **weights,
        **{name: buffer for name, buffer in buffers.items() if name not in ("w", "w_zero")},
        "blocks": blocks,
        "splits": splits,
        **level_arguments(
            lanes.depth, lanes.passes * plan.segments.lengths[0], config.size * lanes.width, dtype
        ),
    }
    options = {**plan.options(), "activation": activation, "has_padding": plan.c.has_padding}
    kernel = Kernel(f"{_PACKAGE}.kernels:correlate_kernel", options, dtype)
    seconds = costs.streaming_seconds(problem, context, cycles)
    return Solution([NativeStep(kernel, arguments, blocks * splits, seconds)], [pack])

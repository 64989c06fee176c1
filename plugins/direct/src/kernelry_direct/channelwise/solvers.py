"""Depthwise layers, small groups, and layers with few filters, in the three directions."""

import functools
from typing import Any

from kernelry.planning import costs
from kernelry.planning.costs import ceil_div, cpu_of
from kernelry.planning.geometry import bias_of, zeros
from kernelry.planning.panels import share_work, wish_arguments
from kernelry.planning.partials import Partials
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
    private,
)
from kernelry_direct.channelwise.correlation import Correlation
from kernelry_direct.channelwise.cost import walk_cycles
from kernelry_direct.channelwise.packing import packing_cycles
from kernelry_direct.channelwise.plan import Plan
from kernelry_direct.sliding import (
    ROUND_TILES,
    SlidingSolver,
    TileConfig,
    level_arguments,
    needs_layout,
    tile_counts,
    tile_sizes,
)

_PACKAGE = "kernelry_direct.channelwise"
_TASK_CYCLES = 30_000
_LITTLE_PADDING = 0.9
_SHALLOW = 16  # products in a lane


class Channelwise(SlidingSolver, ChannelsLastSolver[TileConfig]):
    """Loads each input once for all the taps of a window's row."""

    name = "direct.channelwise"
    version = 2

    @hookimpl
    def is_applicable(self, problem: ConvProblem, context: Context) -> Verdict:
        return _plan(problem, context, self.get_default_config(problem, context)).verdict()

    def seconds(self, problem: ConvProblem, context: Context, config: TileConfig) -> float:
        return _correlating_seconds(problem, context, config)

    def solve(self, problem: ConvProblem, context: Context, config: TileConfig) -> Solution:
        buffers = {"bias": bias_of(problem), **operands(problem)}
        return _correlate(problem, context, config, buffers, problem.activation)


class ChannelwiseAdjoint(SlidingSolver):
    """Writes all phases of a stride in one pass over dx."""

    name = "direct.channelwise_adjoint"
    primitive = "conv_backward_data"

    @hookimpl
    def is_applicable(self, problem: ConvBackwardData, context: Context) -> Verdict:
        plan = _plan(problem, context, self.get_default_config(problem, context))
        return needs_layout(problem.forward, channels_last=True) and plan.verdict()

    @hookimpl
    def estimate_seconds(self, problem: Problem, context: Context, config: TileConfig) -> float:
        return _correlating_seconds(problem, context, config)

    @hookimpl
    def get_solution(
        self, problem: ConvBackwardData, context: Context, config: TileConfig
    ) -> Solution:
        given = operands(problem)
        bias = given.get("bias") or zeros(problem.forward.x[1], problem.dtype)
        buffers = {"bias": bias, "x": given["dy"], "w": given["w"], "y": given["dx"]}
        return _correlate(problem, context, config, buffers, None)


class ChannelwiseBackwardWeights(SlidingSolver):
    """Holds a tile of dy in registers while all the window's inputs pass by."""

    name = "direct.channelwise_backward_weights"
    primitive = "conv_backward_weights"

    @hookimpl
    def is_applicable(self, problem: ConvBackwardWeights, context: Context) -> Verdict:
        plan = _plan(problem, context, self.get_default_config(problem, context))
        return needs_layout(problem.forward, channels_last=True) and plan.verdict()

    @hookimpl
    def estimate_seconds(
        self, problem: ConvBackwardWeights, context: Context, config: TileConfig
    ) -> float:
        plan = _plan(problem, context, config)
        partials = _partials(problem, plan)
        rounds = partials.count * ceil_div(plan.lines, partials.count * _round(plan))
        cycles = walk_cycles(plan, of_weights=True) + rounds * packing_cycles(plan.c, plan.lanes)
        return costs.streaming_seconds(problem, context, cycles) + partials.seconds(context)

    @hookimpl
    def get_solution(
        self, problem: ConvBackwardWeights, context: Context, config: TileConfig
    ) -> Solution:
        plan, given = _plan(problem, context, config), operands(problem)
        partials, (walk, places) = _partials(problem, plan), plan.arguments()
        blocks, lanes = partials.count, plan.lanes
        splits = max(plan.splits, min(ceil_div(context.threads, blocks), lanes.vectors))
        sums = plan.task_vectors * lanes.depth * lanes.width
        arguments = {
            **walk,
            **places,
            **partials.arguments,
            "x": given["x"],
            "dy": given["dy"],
            "zeros": zeros(problem.forward.x[1], problem.dtype),
            "sums": private("sums", sums, problem.sum_dtype),
            "splits": splits,
            "round": _round(plan),
            "much_padding": int(plan.c.rows_inside < _LITTLE_PADDING),
            **_wish_arguments(problem, context, plan),
        }
        kernel = Kernel(f"{_PACKAGE}.kernels:weights_kernel", plan.options(), problem.sum_dtype)
        seconds = self.estimate_seconds(problem, context, config)
        step = NativeStep(kernel, arguments, blocks * splits, seconds)
        return Solution([step, *partials.steps(context)])


@functools.lru_cache(maxsize=16)
def _plan(problem: Any, context: Context, config: TileConfig) -> Plan:
    forward = getattr(problem, "forward", problem)
    describe = Correlation.adjoint if isinstance(problem, ConvBackwardData) else Correlation.forward
    sizes = tile_sizes(config, exact=isinstance(problem, ConvBackwardWeights))
    return Plan.of(describe(forward), forward, context, sizes)


def _wish_arguments(problem: Any, context: Context, plan: Plan) -> dict[str, Any]:
    """Small windows leave no time to spare for fetching what is near already."""
    near = costs.NEAR_BYTES if plan.lanes.depth <= _SHALLOW else 2 * cpu_of(context).l2_bytes
    return wish_arguments(getattr(problem, "forward", problem), near)


def _partials(problem: ConvBackwardWeights, plan: Plan) -> Partials:
    return Partials.of(problem, tasks=plan.lanes.vectors, most=plan.lines)


def _round(plan: Plan) -> int:
    """Its lines."""
    return ceil_div(ROUND_TILES, sum(count for _, count in tile_counts(plan.columns, plan.sizes)))


def _correlating_seconds(problem: Problem, context: Context, config: TileConfig) -> float:
    plan = _plan(problem, context, config)
    packing = 0 if context.prepared else costs.seconds(packing_cycles(plan.c, plan.lanes))
    return costs.streaming_seconds(problem, context, walk_cycles(plan, of_weights=False)) + packing


def _correlate(
    problem: Any,
    context: Context,
    config: TileConfig,
    buffers: dict[str, Buffer],
    activation: str | None,
) -> Solution:
    plan = _plan(problem, context, config)
    lanes, (walk, places), dtype = plan.lanes, plan.arguments(), problem.sum_dtype
    pixel_step = plan.c.g.groups * plan.c.g.channels
    weights = {
        "packed": packed("weights", lanes.vectors * lanes.depth * lanes.width, dtype),
        "not_finite": packed("not_finite", lanes.vectors, "int64"),
        "zeros": packed("padding", pixel_step + lanes.width, problem.dtype),
        "depth": lanes.depth,
    }
    constants = {name: buffers[name] for name in ("w", "w_zero", "x_zero") if name in buffers}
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
        **_wish_arguments(problem, context, plan),
    }
    options = {**plan.options(), "activation": activation, "has_padding": plan.c.has_padding}
    kernel = Kernel(f"{_PACKAGE}.kernels:correlate_kernel", options, dtype)
    seconds = costs.streaming_seconds(problem, context, cycles)
    return Solution([NativeStep(kernel, arguments, blocks * splits, seconds)], [pack])

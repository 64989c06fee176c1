"""Layers with few channels or few filters in a group, and their weight gradients."""

import functools
from typing import Any

import attrs

from kernelry.planning import costs, layouts
from kernelry.planning.costs import ceil_div, even_block, target_for
from kernelry.planning.geometry import Geometry, bias_of
from kernelry.planning.panels import share_work
from kernelry.planning.partials import Partials
from kernelry.problems import ConvBackwardWeights, ConvProblem, Problem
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
from kernelry_direct.planar.cost import convolving_cycles
from kernelry_direct.planar.plan import MOST_COPIED, Plan
from kernelry_direct.sliding import (
    ROUND_TILES,
    TileConfig,
    configs_for,
    level_arguments,
    margin,
    tile_sizes,
)

_KERNELS = "kernelry_direct.planar.kernels"
_TASK_CYCLES = 30_000
_TASK_WEIGHTS = 1 << 12


@attrs.frozen
class PlanarConfig(TileConfig):
    down: bool
    """Whether tiles slide down the columns, or along the rows."""


class PlanarSolver:
    deepest: int
    """The weights in a filter, at most."""

    @hookimpl
    def is_applicable(self, problem: Any, context: Context) -> Verdict:
        forward = problem.forward
        if not layouts.suits(forward, channels_last=False):
            return Refusal("needs channels first, got channels last")
        if (depth := Geometry.of(forward).depth) > self.deepest:
            return Refusal(f"needs at most {self.deepest} weights in a filter, got {depth}")
        values = _plan(problem, context, self.get_default_config(problem, context)).values
        if values > MOST_COPIED:
            return Refusal(f"needs a window that spans at most {MOST_COPIED} values, got {values}")
        return True

    @hookimpl
    def get_default_config(self, problem: Problem, context: Context) -> PlanarConfig:
        def cost(config: PlanarConfig) -> tuple[bool, float]:
            plan = _plan(problem, context, config)
            return plan.values > MOST_COPIED, _seconds(problem, context, plan, 1)

        size = configs_for(problem, context)[0].size
        return min(PlanarConfig(size, True), PlanarConfig(size, False), key=cost)

    @hookimpl
    def get_search_space(self, problem: Problem, context: Context) -> list[PlanarConfig]:
        down = self.get_default_config(problem, context).down
        return [PlanarConfig(config.size, down) for config in configs_for(problem, context)]


class Planar(PlanarSolver):
    """Reads the weights as they are."""

    name = "direct.planar"
    primitive = "conv"
    extras = ("residual", "cropping")
    version = 2
    deepest = MOST_COPIED

    @hookimpl
    def estimate_seconds(
        self, problem: ConvProblem, context: Context, config: PlanarConfig
    ) -> float:
        plan = _plan(problem, context, config)
        return margin(plan.g, plan.lanes) * _seconds(problem, context, plan, 1)

    @hookimpl
    def get_solution(
        self, problem: ConvProblem, context: Context, config: PlanarConfig
    ) -> Solution:
        plan = _plan(problem, context, config)
        g, seconds = plan.g, _seconds(problem, context, plan, 1)
        bands = g.batch * g.groups * plan.bands.count
        most = int(bands * costs.seconds(_TASK_CYCLES) / seconds) + 1
        blocks, splits = share_work(bands, most, g.filters, context.threads)
        arguments = {
            "bias": bias_of(problem),
            **operands(problem),
            **plan.arguments(problem),
            "bands": bands,
            "blocks": blocks,
            "splits": splits,
            **level_arguments(
                g.depth, plan.segments.lengths[0], config.size * plan.lanes, problem.sum_dtype
            ),
        }
        options = {**plan.options(), "activation": problem.activation}
        kernel = Kernel(f"{_KERNELS}:planar_kernel", options, problem.sum_dtype)
        return Solution([NativeStep(kernel, arguments, blocks * splits, seconds)])


class PlanarBackwardWeights(PlanarSolver):
    """Holds a tile of dy in registers while all the window's inputs pass by."""

    name = "direct.planar_backward_weights"
    primitive = "conv_backward_weights"
    deepest = 1 << 14  # It keeps a vector for each.

    @hookimpl
    def estimate_seconds(
        self, problem: ConvBackwardWeights, context: Context, config: PlanarConfig
    ) -> float:
        plan = _plan(problem, context, config)
        g, partials = plan.g, _partials(problem, plan)
        rounds = partials.count * ceil_div(
            g.batch * plan.bands.count, partials.count * _round(plan)
        )
        adding = costs.seconds(rounds * g.groups * (4 * g.filters * g.depth + 120))
        return _seconds(problem, context, plan, _splits(g)) + adding + partials.seconds(context)

    @hookimpl
    def get_solution(
        self, problem: ConvBackwardWeights, context: Context, config: PlanarConfig
    ) -> Solution:
        plan, given = _plan(problem, context, config), operands(problem)
        g, partials = plan.g, _partials(problem, plan)
        seconds = self.estimate_seconds(problem, context, config)
        blocks = min(int(seconds / costs.seconds(_TASK_CYCLES * partials.count)) + 1, g.groups)
        splits = max(_splits(g), min(ceil_div(context.threads, blocks * partials.count), g.filters))
        sums = ceil_div(g.filters, splits) * g.depth * plan.lanes
        arguments = {
            "x": given["x"],
            "dy": given["dy"],
            **plan.arguments(problem.forward),
            **partials.arguments,
            "sums": private("sums", sums, problem.sum_dtype),
            "bands": g.batch * plan.bands.count,
            "blocks": blocks,
            "splits": splits,
            "round": _round(plan),
        }
        kernel = Kernel(f"{_KERNELS}:weights_kernel", plan.options(), problem.sum_dtype)
        step = NativeStep(kernel, arguments, partials.count * blocks * splits, seconds)
        return Solution([step, *partials.steps(context)])


@functools.lru_cache(maxsize=16)
def _plan(problem: Any, context: Context, config: PlanarConfig) -> Plan:
    g = Geometry.of(problem.forward)
    sizes = tile_sizes(config, exact=isinstance(problem, ConvBackwardWeights))
    return Plan.of(g, target_for(problem, context).lanes, sizes, 1 if config.down else 2)


def _seconds(problem: Problem, context: Context, plan: Plan, copies: int) -> float:
    cycles = convolving_cycles(plan, isinstance(problem, ConvBackwardWeights), copies)
    return costs.seconds(cycles + costs.passing_cycles(problem, context))  # The copies wait for it.


def _splits(g: Geometry) -> int:
    """So that a task's sums stay in L2."""
    return ceil_div(g.filters, even_block(g.filters, _TASK_WEIGHTS // g.depth))


def _partials(problem: ConvBackwardWeights, plan: Plan) -> Partials:
    g = plan.g
    return Partials.of(problem, tasks=g.groups * _splits(g), most=g.batch * plan.bands.count)


def _round(plan: Plan) -> int:
    """Its bands."""
    vectors = plan.bands.rows * ceil_div(plan.bands.columns, plan.lanes)
    return ceil_div(ROUND_TILES, ceil_div(vectors, plan.sizes[0]))

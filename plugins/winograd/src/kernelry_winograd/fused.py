"""Winograd convolution with the transforms and the products fused, a block at a time."""

import itertools
from collections.abc import Iterator

import attrs

from kernelry.planning import tiles
from kernelry.planning.costs import cpu_of
from kernelry.problems import ConvProblem
from kernelry.solvers import (
    Context,
    Refusal,
    Solution,
    Verdict,
    counters,
    hookimpl,
    packed,
    require,
)
from kernelry_winograd.plan import Plan, WinogradConfig
from kernelry_winograd.transforms import LARGEST_INPUT_TILE

_LIGHT_WEIGHTS = 1 << 15  # channels times filters; beyond, the largest tiles' weights are too many
_MOST_CHANNELS = 2048  # There, the largest tiles use up half of the promised error.
_FALLBACK_BYTES = 192 << 10


class Fused:
    """F(2,3) to F(6,3), and their like for windows of up to 7 taps along one or two axes."""

    name = "winograd.fused"
    primitive = "conv"
    exact = False

    @hookimpl
    def is_applicable(self, problem: ConvProblem) -> Verdict:
        ones = (1,) * problem.rank
        if problem.rank > 2:
            return Refusal(f"needs one or two spatial axes, got {problem.rank}")
        if not 1 < max(problem.window) < LARGEST_INPUT_TILE:
            return Refusal(
                f"needs 2 to {LARGEST_INPUT_TILE - 1} taps along the window's longest axis, got "
                f"{max(problem.window)}"
            )
        if problem.w[1] > _MOST_CHANNELS:
            return Refusal(f"needs at most {_MOST_CHANNELS} channels, got {problem.w[1]}")
        return require(problem, dtype="float32", stride=ones, dilation=ones, groups=1)

    @hookimpl
    def get_default_config(self, problem: ConvProblem, context: Context) -> WinogradConfig:
        # Whatever the image, a layer keeps to two tile sizes and one width: two compilations.
        filters, channels, target = *problem.w[:2], cpu_of(context).target
        heavy = channels * filters > _LIGHT_WEIGHTS
        sizes = [size for size in _sizes(problem) if size % 2 == 0]
        vectors = tiles.best_width(filters, target)
        if channels * filters >= 2 * _LIGHT_WEIGHTS and vectors == 4:
            vectors = 2  # Where the weights come from memory, narrow panels keep up better.
        space = itertools.product(sizes[:2] if heavy else sizes[-2:], [vectors], (12, 24, 48))
        configs = itertools.starmap(WinogradConfig, space)
        return min(configs, key=lambda config: Plan.of(problem, context, config).seconds())

    @hookimpl
    def get_search_space(self, problem: ConvProblem, context: Context) -> Iterator[WinogradConfig]:
        widths = tiles.likely_widths(problem.w[0], cpu_of(context).target)
        space = itertools.product(_sizes(problem), widths, (12, 24, 48, 96))
        return itertools.starmap(WinogradConfig, space)

    @hookimpl
    def estimate_seconds(
        self, problem: ConvProblem, context: Context, config: WinogradConfig
    ) -> float:
        return Plan.of(problem, context, config).seconds()

    @hookimpl
    def get_solution(
        self, problem: ConvProblem, context: Context, config: WinogradConfig
    ) -> Solution:
        plan = Plan.of(problem, context, config)
        weights = packed("weights", plan.weight_values)
        unfit_weights, unfit = packed("unfit_weights", 1, "int64"), counters("unfit")
        own = Solution(
            [plan.running_step(weights, unfit_weights, unfit)],
            [plan.packing_step(weights, unfit_weights)],
        )
        # Planned as for one thread, so that the choice, and with it the bits, is the same for any.
        modest = attrs.evolve(context, prepared=False, threads=1, workspace_limit=_FALLBACK_BYTES)
        fallback = modest.plan(problem, exact=True)
        return Solution.chain(own, fallback.bind("fallback").only_if(unfit))


def _sizes(problem: ConvProblem) -> range:
    return range(max(problem.window) + 1, LARGEST_INPUT_TILE + 1)

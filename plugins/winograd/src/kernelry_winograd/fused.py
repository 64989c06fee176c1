"""Plans Winograd convolution with the transforms and the products fused, a block at a time."""

import itertools
import math
from collections.abc import Iterator

import attrs
import numpy as np

from kernelry.planning import costs, layouts, tiles
from kernelry.planning.costs import ceil_div, cpu_of, even_block
from kernelry.planning.geometry import Geometry, zeros
from kernelry.planning.panels import share_work, task_arguments, wish_arguments
from kernelry.problems import ConvProblem
from kernelry.solvers import (
    Buffer,
    Context,
    Kernel,
    NativeStep,
    Refusal,
    Solution,
    Verdict,
    counters,
    hookimpl,
    operands,
    packed,
    private,
    require,
    table,
)
from kernelry_winograd.transforms import LARGEST_INPUT_TILE, transforms

_WORKSPACE_BYTES = 1900 << 10  # for each thread; what is left of 2 MiB is the fallback's
_LIGHT_WEIGHTS = 1 << 15  # channels times filters; beyond, the largest tiles' weights are too many
_CHANNEL_BLOCK = 128
_MOST_CHANNELS = 2048
_SAMPLED_FROM = 1024  # pixels; from so many on, one row in four tells the typical magnitude


@attrs.frozen
class WinogradConfig:
    size: int
    """Inputs in a tile along each axis that has a window. For 3 taps, 4 is F(2,3) and 8 F(6,3)."""

    vectors: int
    """The width of the product's register tile."""

    tiles: int
    """Tiles in a task, at most. Their transforms stay in cache while the weights pass by."""


@attrs.frozen
class Plan:
    """The sizes that follow from a problem and a config. Pairs are (height, width)."""

    problem: ConvProblem
    context: Context
    config: WinogradConfig
    g: Geometry

    @classmethod
    def of(cls, problem: ConvProblem, context: Context, config: WinogradConfig) -> "Plan":
        return cls(problem, context, config, Geometry.of(problem))

    @property
    def lanes(self) -> int:
        return cpu_of(self.context).target.lanes

    @property
    def inputs(self) -> tuple[int, ...]:
        return tuple(self.config.size if taps > 1 else 1 for taps in self.g.window[1:])

    @property
    def outputs(self) -> tuple[int, ...]:
        return tuple(size - taps + 1 for size, taps in zip(self.inputs, self.g.window[1:]))

    @property
    def points(self) -> int:
        return math.prod(self.inputs)

    @property
    def grid(self) -> tuple[int, ...]:
        return tuple(map(ceil_div, self.g.y_size[1:], self.outputs))

    @property
    def tiles(self) -> int:
        return self.g.batch * math.prod(self.grid)

    @property
    def width(self) -> int:
        return self.config.vectors * self.lanes

    @property
    def panels(self) -> int:
        return ceil_div(self.g.filters, self.width)

    @property
    def channel_vectors(self) -> int:
        return ceil_div(self.g.channels, self.lanes)

    @property
    def weight_values(self) -> int:
        return self.panels * self.points * self.g.channels * self.width

    @property
    def channels_last(self) -> bool:
        return layouts.suits(self.problem, channels_last=True)

    @property
    def channel_block(self) -> int:
        """Either all channels are transformed at once, and the products are kept for one panel; or
        a block of channels at a time, and the products for all. Whichever needs much less room."""
        whole = self.channel_vectors * self.lanes
        part = even_block(self.channel_vectors, _CHANNEL_BLOCK // self.lanes) * self.lanes
        return part if part + self.panels * self.width < 0.8 * (whole + self.width) else whole

    @property
    def kept_panels(self) -> int:
        return self.panels if self.channel_block < self.g.channels else 1

    @property
    def tile_bytes(self) -> int:
        return 4 * self.points * (self.channel_block + self.kept_panels * self.width + self.lanes)

    @property
    def block(self) -> int:
        """The most tiles in a task that the workspace allows."""
        return max(1, min(self.config.tiles, self.tiles, _WORKSPACE_BYTES // self.tile_bytes))

    def running_seconds(self) -> float:
        g, context, blocks = self.g, self.context, ceil_div(self.tiles, self.block)
        target, count = cpu_of(context).target, ceil_div(self.tiles, blocks)
        product = tiles.product_cycles(count, g.filters, g.channels, self.config.vectors, target)
        per_point = 3.5 if self.channels_last else 6.0
        vectors = self.channel_vectors + ceil_div(g.filters, self.lanes)
        transforming = self.tiles * (self.points * vectors * per_point + 60)
        nbytes, weight_bytes = costs.operand_bytes(self.problem), 4 * self.weight_values
        block_bytes = 4 * self.points * count * (g.channels + self.width)
        weights = costs.memory_cycles(blocks * weight_bytes, weight_bytes + block_bytes, context)
        images = costs.memory_cycles(nbytes, nbytes, context)
        products = costs.seconds(blocks * self.points * product, weights)
        return products + costs.seconds(transforming + 500, images)

    def packing_seconds(self) -> float:
        nbytes = 4 * (self.weight_values + math.prod(self.problem.w))
        memory = 1.5 * costs.memory_cycles(nbytes, nbytes, self.context)
        return costs.seconds(4 * self.weight_values / self.lanes + 1000, memory)

    def seconds(self) -> float:
        return self.running_seconds() + (0 if self.context.prepared else self.packing_seconds())

    def packing_step(self, weights: Buffer, unfit: Buffer) -> NativeStep:
        g, lanes = self.g, self.lanes
        down, across = map(transforms, self.outputs, g.window[1:])
        places = np.arange(g.taps * lanes) * self.width
        arguments = {
            "w": operands(self.problem)["w"],
            "taps_first": self.problem.w_channels_last,
            "places": table(
                places if self.problem.w_channels_last else places.reshape(-1, lanes).T
            ),
            "packed": weights,
            "channels": g.channels,
            "filters": g.filters,
            "width": self.width,
            "chunks": self.channel_vectors,
            "tasks": self.panels * self.channel_vectors,
            "inputs": self.inputs,
            "down": table(down.weights, "float32"),
            "across": table(across.weights, "float32"),
            "taps": private("taps", g.taps * lanes * self.width),
            "halves": private("halves", g.window[2] * lanes * self.width),
            "tally": counters("weight_tally", 4),
            "unfit": unfit,
        }
        kernel = Kernel("kernelry_winograd.weights_kernel:weights_kernel", {"window": g.window[1:]})
        return NativeStep(kernel, arguments, arguments["tasks"], self.packing_seconds())

    def running_step(self, weights: Buffer, unfit_weights: Buffer, unfit: Buffer) -> NativeStep:
        g, lanes, target = self.g, self.lanes, cpu_of(self.context).target
        blocks, splits = share_work(self.tiles, self.block, self.panels, self.context.threads)
        count, row = ceil_div(self.tiles, blocks), self.channel_block
        products = count * (self.points * self.width + lanes)
        plane = (count * row // lanes | 1) * lanes  # Odd, so that the planes use all cache sets.
        strip = min(count, self.grid[1]) * self.outputs[1] + g.window[2] + lanes
        arguments = {
            **g.arguments(self.problem),
            **task_arguments(blocks, splits),
            "packed": weights,
            "panels": self.panels,
            "grid": (1, *self.grid),
            "tiles": self.tiles,
            "spectra": private("spectra", self.points * plane),
            "spectra_steps": (plane, row),
            "products": private("products", self.kept_panels * products),
            "products_step": products if self.kept_panels > 1 else 0,
            "channel_block": row,
            "strip": private("strip", 1 if self.channels_last else self.inputs[0] * strip * lanes),
            "strip_step": strip * lanes,
            "zeros": zeros(lanes),
            **wish_arguments(self.problem, cpu_of(self.context).l2_bytes * self.context.threads),
            "unsampled": 3 if g.batch * g.x_pixels >= _SAMPLED_FROM else 0,
            "tally": counters("tally", 4),
            "unfit_weights": unfit_weights,
            "unfit": unfit,
        }
        options = {
            "outputs": self.outputs,
            "window": g.window[1:],
            "rows": tiles.tile_rows(self.config.vectors, target),
            "vectors": self.config.vectors,
            "channels_last": self.channels_last,
            "activation": self.problem.activation,
        }
        kernel = Kernel("kernelry_winograd.fused_kernel:fused_kernel", options)
        return NativeStep(kernel, arguments, blocks * splits, self.running_seconds())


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
        if channels * filters > 2 * _LIGHT_WEIGHTS and vectors == 4:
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
        fallback = attrs.evolve(context, prepared=False).plan(problem, exact=True)
        return Solution.chain(own, fallback.bind("fallback").only_if(unfit))


def _sizes(problem: ConvProblem) -> range:
    return range(max(problem.window) + 1, LARGEST_INPUT_TILE + 1)

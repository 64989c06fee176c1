"""The sizes, the costs and the steps that follow from a problem and a config."""

import math

import attrs
import numpy as np

from kernelry.planning import costs, layouts, tiles
from kernelry.planning.costs import ceil_div, cpu_of, even_block
from kernelry.planning.geometry import Geometry, zeros
from kernelry.planning.panels import share_work, wish_arguments
from kernelry.planning.survey import survey_arguments
from kernelry.problems import ConvProblem
from kernelry.solvers import (
    Buffer,
    Context,
    Kernel,
    NativeStep,
    operands,
    private,
    table,
)
from kernelry_winograd.transforms import transforms

_WORKSPACE_BYTES = (
    1650 << 10
)  # for each thread; the rest of 2 MiB is the strip's and the fallback's
_CHANNEL_BLOCK = 128
_SHALLOWEST = 8  # channels; with fewer, the products wait for their stores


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
    """Pairs are (height, width)."""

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
        depth = max(g.channels, _SHALLOWEST)
        product = tiles.product_cycles(count, g.filters, depth, self.config.vectors, target)
        weight_bytes, block_bytes = 4 * self.weight_values, count * self.tile_bytes
        l2_bytes = cpu_of(context).l2_bytes
        held = block_bytes + min(weight_bytes, l2_bytes // 2)
        spilled = min(max(held / l2_bytes - 0.6, 0), 1)
        per_point = (4.5 if self.channels_last else 6.5) + 4 * spilled
        vectors = self.channel_vectors + ceil_div(g.filters, self.lanes)
        transforming = self.tiles * (self.points * vectors * per_point + 60) + 5000
        weights = costs.memory_cycles(blocks * weight_bytes, weight_bytes + block_bytes, context)
        products = costs.seconds(blocks * self.points * product, 0.8 * weights)
        # Prefetching hides half of the images' traffic.
        return products + costs.seconds(
            transforming + costs.passing_cycles(self.problem, context) / 2
        )

    def packing_seconds(self) -> float:
        nbytes = 4 * (self.weight_values + math.prod(self.problem.w))
        memory = 2.5 * costs.memory_cycles(nbytes, nbytes, self.context)
        return costs.seconds(4 * self.weight_values / self.lanes + 5000, memory)

    def seconds(self) -> float:
        return self.running_seconds() + (0 if self.context.prepared else self.packing_seconds())

    def packing_step(self, weights: Buffer, unfit: Buffer) -> NativeStep:
        g, lanes, tasks = self.g, self.lanes, self.panels * self.channel_vectors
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
            "tasks": tasks,
            "inputs": self.inputs,
            "down": table(down.weights, "float32"),
            "across": table(across.weights, "float32"),
            "taps": private("taps", g.taps * lanes * self.width),
            "halves": private("halves", g.window[2] * lanes * self.width),
            **survey_arguments("weight_tally", math.prod(self.problem.w)),
            "unfit": unfit,
        }
        kernel = Kernel("kernelry_winograd.weights_kernel:weights_kernel", {"window": g.window[1:]})
        return NativeStep(kernel, arguments, tasks, self.packing_seconds())

    def running_step(self, weights: Buffer, unfit_weights: Buffer, unfit: Buffer) -> NativeStep:
        g, lanes, target = self.g, self.lanes, cpu_of(self.context).target
        blocks, splits = share_work(self.tiles, self.block, self.panels, self.context.threads)
        count, row = ceil_div(self.tiles, blocks), self.channel_block
        products = count * (self.points * self.width + lanes)
        plane = (count * row // lanes | 1) * lanes  # Odd, so that the planes use all cache sets.
        strip = min(count, self.grid[1]) * self.outputs[1] + g.window[2] + lanes
        arguments = {
            **g.arguments(self.problem),
            "blocks": blocks,
            "splits": splits,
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
            **survey_arguments("tally", self.tiles * self.points * g.channels),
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

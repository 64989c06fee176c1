"""The transforms and the products fused, a block of tiles at a time, with packed weights."""

import math

from kernelry.planning import costs
from kernelry.planning.costs import ceil_div, cpu_of
from kernelry.planning.panels import share_work, wish_arguments
from kernelry.planning.survey import survey_arguments
from kernelry.problems import ConvProblem
from kernelry.solvers import Buffer, Context, Kernel, NativeStep, Solution, counters, packed
from kernelry_winograd.forward import ForwardPlan
from kernelry_winograd.plan import LONGEST_RUN, WinogradConfig

_WORKSPACE_BYTES = 1750 << 10  # for each thread; most of the rest of 2 MiB is the fallback's


class Fused(ForwardPlan):
    blocks = (12, 24, 48, 96)

    def __init__(self, problem: ConvProblem, context: Context, config: WinogradConfig) -> None:
        super().__init__(problem, context, config)
        g, tiling = self.g, self.tiling
        # Either all channels are transformed at once, and the products are kept for one panel; or
        # a block of channels at a time, and the products for all. Whichever needs much less room.
        part = self.channel_part(LONGEST_RUN)
        in_parts = part * tiling.pieces + self.panels * self.width < 0.8 * (self.depth + self.width)
        self.channel_block, self.kept_panels = (part, self.panels) if in_parts else (g.channels, 1)
        self.row = self.row_of(self.channel_block)
        values = tiling.points * self.row + self.kept_panels * self.product_values
        self.tile_bytes = self.itemsize * values
        room = _WORKSPACE_BYTES - self.itemsize * tiling.inputs[0] * self.strip_values(config.tiles)
        self.block = max(1, min(config.tiles, tiling.tiles, room // self.tile_bytes))
        self.weight_values = g.groups * self.panels * tiling.points * self.depth * self.width

    def _running_seconds(self) -> float:
        g, context, tiling = self.g, self.context, self.tiling
        blocks = ceil_div(tiling.tiles, self.block)
        count, l2_bytes = ceil_div(tiling.tiles, blocks), cpu_of(context).l2_bytes
        product = g.groups * blocks * tiling.points * self.product_cycles(count, LONGEST_RUN)
        weight_bytes, block_bytes = self.itemsize * self.weight_values, count * self.tile_bytes
        held = block_bytes + min(weight_bytes, l2_bytes // 2)
        spilled = min(max(held / l2_bytes - 0.6, 0), 1)
        vectors = self.reads_of(g.channels) + self.vectors_of(g.filters)
        each = self.transform_cycles(count) + 3.3 * spilled * tiling.points
        transforming = g.groups * tiling.tiles * vectors * each + 10000
        weights = costs.memory_cycles(blocks * weight_bytes, weight_bytes + block_bytes, context)
        images = 2 * self.image_cycles()
        return costs.seconds(product, 0.8 * weights) + costs.seconds(transforming + images)

    def _packing_seconds(self) -> float:
        nbytes = self.itemsize * self.weight_values + self.problem.inputs["w"].nbytes
        memory = 2.2 * costs.memory_cycles(nbytes, nbytes, self.context)
        mixing = 2 * self.weight_values / self.lanes
        return costs.seconds(self.gathering_cycles() + mixing + 10000, memory)

    def seconds(self) -> float:
        return self._running_seconds() + (0 if self.context.prepared else self._packing_seconds())

    def _packing_step(self, weights: Buffer, unfit: Buffer) -> NativeStep:
        g, chunks = self.g, self.vectors_of(self.g.channels)
        tasks = g.groups * self.panels * chunks
        arguments = {
            **self.weight_arguments(min(g.channels, self.lanes)),
            **survey_arguments("weight_tally", math.prod(self.problem.w)),
            "packed": weights,
            "channels": g.channels,
            "filters": g.filters,
            "pieces": self.tiling.pieces,
            "chunks": chunks,
            "tasks": tasks,
            "unfit": unfit,
        }
        factory = "kernelry_winograd.weights_kernel:weights_kernel"
        kernel = Kernel(factory, {"taps": self.tiling.taps}, self.target.dtype)
        return NativeStep(kernel, arguments, tasks, self._packing_seconds())

    def solution(self) -> Solution:
        g, tiling, context = self.g, self.tiling, self.context
        weights = packed("weights", self.weight_values, self.target.dtype)
        unfit_weights, unfit = packed("unfit_weights", 1, "int64"), counters("unfit")
        threads = ceil_div(context.threads, g.groups)
        blocks, splits = share_work(tiling.tiles, self.block, self.panels, threads)
        count = ceil_div(tiling.tiles, blocks)
        plane, products = self.odd_vectors(count * self.row), count * self.product_values
        near = cpu_of(context).l2_bytes * threads if tiling.axes[2].gap == 1 else math.inf
        step = self.step(
            self._running_seconds(),
            count,
            channels=0,
            multipass=False,
            first_tile=0,
            tiles=tiling.tiles,
            blocks=blocks,
            splits=splits,
            busy_panels=self.panels,
            channel_block=self.channel_block,
            spectra=self.scratch("spectra", tiling.points * plane),
            spectra_steps=(plane, self.row),
            packed=weights,
            weights_step=self.depth * self.width,
            products=self.scratch("products", self.kept_panels * products),
            products_step=products if self.kept_panels > 1 else 0,
            **wish_arguments(self.problem, near),
            **survey_arguments("tally", g.groups * tiling.tiles * tiling.points * self.depth),
            reports=g.groups * blocks * splits,
            unfit_before=unfit_weights,
            unfit=unfit,
        )
        own = Solution([step], [self._packing_step(weights, unfit_weights)])
        return Solution.chain(own, context.fallback(self.problem, unfit))

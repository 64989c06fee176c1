"""The weight gradient by F(r, m): r taps of dw from a tile of m values of dy."""

import functools
import math

from kernelry.planning import costs, tiles
from kernelry.planning.costs import ceil_div, cpu_of, even_block
from kernelry.planning.panels import wish_arguments
from kernelry.planning.partials import Partials
from kernelry.planning.survey import survey_arguments
from kernelry.problems import ConvBackwardWeights
from kernelry.runtime.target import Target
from kernelry.solvers import Context, NativeStep, Solution, counters, operands, table
from kernelry_winograd.plan import Plan, WinogradConfig

_BATCH = 16  # filters whose dy is transformed at a time
_DEEPEST_BYTES = 320  # of a tile's spectrum at one point
_WORKSPACE_BYTES = 1000 << 10  # for each thread; the partial sums may take as much again
_USUAL_FILTERS = 64  # in a task, at least; with fewer, transforming x takes much of its time


@functools.cache
def _channel_block(channels: int, pieces: int, target: Target) -> tuple[int, int]:
    """The channels in a task, and the vectors in a register tile, that make the least work."""
    most = max(_DEEPEST_BYTES // target.vector_bytes // pieces, 1)

    def cycles(block: int, vectors: int) -> float:
        product = tiles.product_cycles(_BATCH, block * pieces, 32, vectors, target) / 32
        return ceil_div(channels, block) * (product + 4 * _BATCH / target.lanes)

    blocks = {min(count * target.lanes, channels) for count in range(1, most + 1)}
    choices = [(block, tiles.best_width(block * pieces, target)) for block in sorted(blocks)]
    return min(choices, key=lambda choice: cycles(*choice))


class Gradient(Plan):
    gradient = True
    blocks = (16, 32, 64, 128)

    def __init__(
        self, problem: ConvBackwardWeights, context: Context, config: WinogradConfig
    ) -> None:
        super().__init__(problem, context, config)
        g, tiling = self.g, self.tiling
        self.channel_block, self.vectors = _channel_block(g.channels, tiling.pieces, self.target)
        self.channel_blocks = ceil_div(g.channels, self.channel_block)
        self.batches, width = ceil_div(g.filters, _BATCH), self.vectors * self.lanes
        self.row = ceil_div(self.row_of(self.channel_block), width) * width
        self.slot_step = self.odd_vectors(_BATCH * self.row)
        self.sum_values = tiling.slots * self.slot_step

        # What the products and the strip leave is for spectra, and for the sums of some batches.
        free = _WORKSPACE_BYTES // self.itemsize - tiling.inputs[0] * self.strip_values(
            config.tiles
        )
        free -= (tiling.inputs[0] + tiling.taps[0] * tiling.inputs[1]) * self.slot_step
        tile_values = tiling.points * (self.row + _BATCH)
        self.block = max(min(config.tiles, (free - self.sum_values) // tile_values), 1)
        self.most_batches = self.batches
        if tiling.tiles > self.block:
            usual = min(self.batches, _USUAL_FILTERS // _BATCH)
            self.block = max(min(self.block, (free - usual * self.sum_values) // tile_values), 1)
            self.most_batches = max((free - self.block * tile_values) // self.sum_values, 1)
        tasks = g.groups * self.channel_blocks * ceil_div(g.filters, _USUAL_FILTERS)
        most = 1 << ceil_div(tiling.tiles, self.block).bit_length() - 1
        self.partials = Partials.of(problem, tasks=tasks, most=most, stored_once=True)
        self.part_blocks = ceil_div(tiling.tiles, self.partials.count * self.block)
        if (
            self.part_blocks == 1
        ):  # The sums are complete at once, and all batches share their room.
            self.most_batches = self.batches

    def _splits(self) -> int:
        """Shares of the filters. Each transforms x again, but they keep the threads busy."""
        fewest, threads = ceil_div(self.batches, self.most_batches), self.context.threads
        tasks = self.partials.count * self.g.groups * self.channel_blocks
        choices = range(fewest, min(fewest + threads, self.batches + 1))
        return min(choices, key=lambda n: ceil_div(tasks * n, threads) * (self.batches / n + 0.6))

    def _summing_seconds(self) -> float:
        g, tiling, lanes = self.g, self.tiling, self.lanes
        blocks = self.partials.count * self.part_blocks
        count, vectors = ceil_div(tiling.tiles, blocks), self.row // lanes
        rows = min(g.filters, _BATCH)
        product = tiles.product_cycles(rows, self.row, count, self.vectors, self.target)
        summing = blocks * self.batches * tiling.points * (1.2 * product + rows * vectors)
        reads = self._splits() * self.reads_of(self.channel_block)
        reads += 0.4 * self.batches * self.vectors_of(rows)  # A tile of dy is smaller.
        transforming = 1.7 * tiling.tiles * reads * self.transform_cycles(count)
        cycles = g.groups * self.channel_blocks * (summing + transforming) + 5000
        return costs.seconds(cycles + 2.2 * self.image_cycles())

    def seconds(self) -> float:
        return self._summing_seconds() + self.partials.seconds(self.context)

    def solution(self) -> Solution:
        g, tiling, splits, unfit = self.g, self.tiling, self._splits(), counters("unfit")
        tasks = self.partials.count * g.groups * self.channel_blocks * splits
        count = ceil_div(tiling.tiles, self.partials.count * self.part_blocks)
        plane, dy_plane = self.odd_vectors(count * self.row), self.odd_vectors(count * _BATCH)
        kept = ceil_div(self.batches, splits) if self.part_blocks > 1 else 1
        buffers, depth = operands(self.problem), g.groups * g.channels * tiling.pieces
        arguments = {
            "x": buffers["x"],
            "dy": buffers["dy"],
            **g.sizes(),
            **self.tile_arguments(count),
            **self.partials.arguments,
            "tasks": tasks,
            "splits": splits,
            "block": count,
            "channel_block": self.channel_block,
            "channel_blocks": self.channel_blocks,
            "spectra": self.scratch("spectra", tiling.points * plane),
            "plane": plane,
            "row": self.row,
            "dy_spectra": self.scratch("dy_spectra", tiling.points * dy_plane),
            "dy_plane": dy_plane,
            "products": self.scratch("products", tiling.inputs[0] * self.slot_step),
            "halves": self.scratch("halves", tiling.taps[0] * tiling.inputs[1] * self.slot_step),
            "sums": self.scratch("sums", kept * self.sum_values),
            "sums_step": self.sum_values if kept > 1 else 0,
            "slot_step": self.slot_step,
            "places": table(self.places(self.slot_step, 1)),
            "window_taps": g.taps,
            "taps_first": self.forward.w_channels_last,
            **survey_arguments("tally", tiling.tiles * tiling.points * depth),
            **survey_arguments("dy_tally", math.prod(self.forward.y), "dy_"),
            **wish_arguments(self.forward, cpu_of(self.context).l2_bytes * self.context.threads),
            "unfit": unfit,
        }
        rows = even_block(_BATCH, tiles.tile_rows(self.vectors, self.target))
        kernel = self.kernel("gradient_kernel", batch=_BATCH, rows=rows, vectors=self.vectors)
        step = NativeStep(kernel, arguments, tasks, self._summing_seconds())
        own = Solution([step, *self.partials.steps(self.context)])
        return Solution.chain(own, self.context.fallback(self.problem, unfit, workspace=None))

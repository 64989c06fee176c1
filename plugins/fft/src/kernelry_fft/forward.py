"""The forward pass. A task transforms some tiles, multiplies them by the filters' spectra, sums
over channels and pieces, and transforms the sums back."""

import functools
import math

import attrs

from kernelry.planning import costs
from kernelry.planning.costs import ceil_div, even_block
from kernelry.planning.geometry import bias_of
from kernelry.planning.panels import share_work
from kernelry.solvers import Buffer, Kernel, NativeStep, Solution, operands, packed
from kernelry_fft.plan import UNFIT, UNFIT_X, Blocks, Plan
from kernelry_fft.radices import product_tile
from kernelry_fft.survey import survey_seconds, survey_step

_CHANNEL_BLOCK = 16
_MOST_TILES = 12


@attrs.frozen
class ForwardPlan(Plan):
    fewest_slots = 3

    @property
    def packed_bytes(self) -> int:
        spectra = math.prod(self.forward.w[:2]) * self.tiling.pieces
        return spectra * 2 * self.transform.frequencies * self.transform.target.vector_bytes

    @property
    def in_place(self) -> bool:
        """Whether each spectrum has one product, which can then take its slot."""
        return self.g.channels == self.g.filters == self.tiling.pieces == 1

    def slots(self, blocks: Blocks) -> tuple[int, int]:
        """Before the signals' first, and in all."""
        sums = 0 if self.in_place else blocks.groups * blocks.tiles * blocks.filters
        return sums, sums + blocks.groups * blocks.tiles * blocks.channels

    @functools.cached_property
    def blocks(self) -> Blocks:
        """More tiles read the filters less often, and more filters transform x less often."""
        g, room, tiles = self.g, self.room, 1
        height, width = product_tile(self.transform.target)
        channels = min(g.channels, _CHANNEL_BLOCK, max(1, room // 12))
        shares_registers = g.filters > 1 and g.channels * g.filters >= width
        if shares_registers or self.packed_bytes > g.groups * costs.cpu_of(self.context).l2_bytes:
            tiles = max(math.isqrt(room // 5), room // (channels + g.filters))
            tiles = min(tiles // height * height or tiles, _MOST_TILES, self.tiling.tiles) or 1
        filters = even_block(g.filters, room // tiles - channels)
        blocks = Blocks(1, channels, filters, tiles)
        whole = (channels, filters) == (g.channels, g.filters)
        return attrs.evolve(blocks, groups=self.bunch(self.slots(blocks)[1])) if whole else blocks

    @property
    def most_tasks(self) -> int:
        return self.tiling.tiles * self.forward.w[0]

    def running_seconds(self) -> float:
        g, b, tiling, context = self.g, self.blocks, self.tiling, self.context
        slots, rounds = self.slots(b)[1], ceil_div(tiling.tiles, b.tiles)
        splits, transform = ceil_div(g.filters, b.filters), self.transform_cycles(slots)
        reading = transform + self.copy_cycles("x", b.groups * b.channels)
        writing = transform + self.copy_cycles("y", b.groups * b.filters)
        each_tile = splits * tiling.pieces * g.channels * reading + g.filters * writing
        product = self.product_cycles(tiling.tiles / rounds, b.filters, b.channels, slots)
        products = g.groups * rounds * splits * tiling.pieces * g.channels / b.channels * product
        # A task's filters are first read from where all are, and then from where those fit.
        own = self.packed_bytes // ceil_div(g.groups, b.groups) // splits
        held = own + slots * self.transform.slot_bytes
        filters = costs.memory_cycles(self.packed_bytes, self.packed_bytes, context)
        filters += costs.memory_cycles((rounds - 1) * self.packed_bytes, held, context)
        transforms = costs.seconds(g.groups * tiling.tiles * each_tile + self.passing_cycles)
        return transforms + costs.seconds(products, 1.2 * filters)

    def packing_seconds(self) -> float:
        channels, nbytes = self.blocks.channels, self.packed_bytes
        each = self.transform_cycles(channels) + self.copy_cycles("w", channels)
        spectra = math.prod(self.forward.w[:2]) * self.tiling.pieces
        storing = 2.2 * costs.memory_cycles(nbytes, nbytes, self.context)
        return costs.seconds(spectra * (each + 2 * self.transform.frequencies) + storing)

    @functools.cached_property
    def seconds(self) -> float:
        tensors, context = self.problem.inputs, self.context
        seconds = self.running_seconds() + survey_seconds("x", tensors["x"], context)
        if not context.prepared:
            seconds += self.packing_seconds() + survey_seconds("w", tensors["w"], context)
        return seconds

    def solution(self) -> Solution:
        buffers, dtype, context = operands(self.problem), self.forward.sum_dtype, self.context
        spectra = packed("spectra", self.packed_bytes // self.transform.itemsize, dtype)
        unfit_w = packed("unfit_w", 1, "int64")
        own = Solution(
            [survey_step(buffers["x"], UNFIT_X, dtype, context), self._running(spectra, unfit_w)],
            [survey_step(buffers["w"], unfit_w, dtype, context), self._packing(spectra)],
        )
        return Solution.chain(own, context.fallback(self.problem, UNFIT))

    def _packing(self, spectra: Buffer) -> NativeStep:
        channels = self.blocks.channels
        blocks = ceil_div(self.g.channels, channels)
        arguments = {
            "w": operands(self.problem)["w"],
            "packed": spectra,
            "channel_block": channels,
            "channel_blocks": blocks,
        }
        items = self.forward.w[0] * self.tiling.pieces * blocks
        kernel = Kernel("kernelry_fft.kernels:filters_kernel")
        return self.step(kernel, arguments, channels, items, self.packing_seconds())

    def _running(self, spectra: Buffer, unfit_w: Buffer) -> NativeStep:
        blocks, rounds = self._shared_out()
        signals, slots = self.slots(blocks)
        buffers = operands(self.problem) | {"bias": bias_of(self.problem)}
        del buffers["w"]
        arguments = {
            **buffers,
            **self.image_arguments(blocks),
            **self.tiling.silence_arguments(of_taps=False),
            "packed": spectra,
            "unfit_filters": unfit_w,
            "signals": signals,
            "tile_blocks": rounds,
        }
        bunches = ceil_div(self.g.groups, blocks.groups)
        items = bunches * ceil_div(self.g.filters, blocks.filters) * rounds
        options = {"activation": self.problem.activation}
        kernel = Kernel("kernelry_fft.kernels:forward_kernel", options)
        return self.step(kernel, arguments, slots, items, self.running_seconds())

    def _shared_out(self) -> tuple[Blocks, int]:
        """Blocks that keep all threads busy, and how many there are of the tiles'."""
        g, b, threads, tiles = self.g, self.blocks, self.context.threads, self.tiling.tiles
        groups = min(b.groups, ceil_div(g.groups * ceil_div(tiles, b.tiles), threads))
        others = ceil_div(g.groups, groups) * ceil_div(g.filters, b.filters)
        threads //= math.gcd(threads, others)
        panels = ceil_div(b.filters, product_tile(self.transform.target)[1]) if groups == 1 else 1
        rounds, splits = share_work(tiles, b.tiles, panels, threads if others < 8 * threads else 1)
        return attrs.evolve(b, groups=groups, filters=ceil_div(b.filters, splits)), rounds

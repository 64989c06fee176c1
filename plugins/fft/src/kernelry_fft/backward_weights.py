"""The weight gradient: x correlated with dy. A task sums the products of their spectra over a part
of the tiles, and transforms only the sums back."""

import functools
import math

import attrs

from kernelry.planning import costs
from kernelry.planning.costs import ceil_div, even_block
from kernelry.planning.partials import Partials
from kernelry.solvers import Kernel, Solution, counters, operands
from kernelry_fft.plan import UNFIT, UNFIT_X, Blocks, Plan
from kernelry_fft.survey import survey_seconds, survey_step

_MOST_TILES = 8
_FALLBACK_BYTES = 192 << 10  # at least
_LEAST_SHARE = 8  # transforms of x and dy for each one of a sum


@attrs.frozen
class GradientPlan(Plan):
    fewest_slots = 4

    @staticmethod
    def slots(blocks: Blocks) -> tuple[int, int]:
        """Before the signals' first, and in all."""
        sums = blocks.groups * blocks.channels * blocks.filters
        return sums, sums + blocks.groups * blocks.tiles * (blocks.channels + blocks.filters)

    @functools.cached_property
    def blocks(self) -> Blocks:
        """A square block of sums transforms x and dy least often."""
        g, room = self.g, self.room
        tiles = min(min(g.channels, g.filters), math.isqrt(room) // 4, _MOST_TILES) or 1
        side = math.isqrt(room + tiles**2) - tiles
        filters = min(g.filters, side)
        channels = even_block(g.channels, (room - tiles * filters) // (filters + tiles))
        filters = even_block(g.filters, (room - tiles * channels) // (channels + tiles))
        blocks = Blocks(1, channels, filters, tiles)
        whole = (channels, filters) == (g.channels, g.filters)
        return attrs.evolve(blocks, groups=self.bunch(self.slots(blocks)[1])) if whole else blocks

    def items(self, b: Blocks) -> int:
        """In each part."""
        g = self.g
        counts = map(ceil_div, (g.groups, g.channels, g.filters), (b.groups, b.channels, b.filters))
        return self.tiling.pieces * math.prod(counts)

    @functools.cached_property
    def partials(self) -> Partials:
        b = self.blocks
        worthwhile = self.tiling.tiles * (b.channels + b.filters) // (b.channels * b.filters)
        fitting = self.workspace_limit // (math.prod(self.forward.w) * self.transform.itemsize)
        most = max(min(worthwhile // _LEAST_SHARE, fitting // 8), 1)
        return Partials.of(self.problem, tasks=self.items(b), most=most, stored_once=True)

    @property
    def workspace_limit(self) -> int:
        """For one thread, since the bits depend on what is made of it."""
        return attrs.evolve(self.context, threads=1).room(self.problem)

    @property
    def most_tasks(self) -> int:
        return self.items(Blocks(1, 1, 1, 1)) * self.partials.count

    def running_seconds(self) -> float:
        g, b, tiling = self.g, self.blocks, self.tiling
        slots = self.slots(b)[1]
        transform = self.transform_cycles(slots)
        x = g.channels * (transform + self.copy_cycles("x", b.groups * b.channels))
        dy = g.filters * (transform + self.copy_cycles("y", b.groups * b.filters))
        splits, blocks = ceil_div(g.filters, b.filters), ceil_div(g.channels, b.channels)
        product = self.product_cycles(b.channels, b.filters, b.tiles, slots)
        products = splits * blocks * product / b.tiles
        dw = g.channels * g.filters * (transform + self.copy_cycles("w", b.channels))
        each = tiling.tiles * (splits * x + blocks * dy + products) + self.partials.count * dw
        return costs.seconds(g.groups * tiling.pieces * each + self.passing_cycles)

    @functools.cached_property
    def seconds(self) -> float:
        surveys = (survey_seconds(name, t, self.context) for name, t in self.problem.inputs.items())
        return sum(surveys) + self.running_seconds() + self.partials.seconds(self.context)

    def solution(self) -> Solution:
        buffers, dtype, context = operands(self.problem), self.forward.sum_dtype, self.context
        blocks, unfit_dy = self._shared_out(), counters("unfit_dy")
        (signals, slots), items = self.slots(blocks), self.items(blocks) * self.partials.count
        arguments = {
            "x": buffers["x"],
            "dy": buffers["dy"],
            **self.partials.arguments,
            **self.image_arguments(blocks),
            **self.tiling.silence_arguments(of_taps=True),
            "unfit_filters": unfit_dy,
            "signals": signals,
            "channel_blocks": ceil_div(self.g.channels, blocks.channels),
            "tile_block": blocks.tiles,
        }
        kernel = Kernel("kernelry_fft.kernels:gradient_kernel")
        steps = [
            survey_step(buffers["x"], UNFIT_X, dtype, context),
            survey_step(buffers["dy"], unfit_dy, dtype, context),
            self.step(kernel, arguments, slots, items, self.running_seconds()),
            *self.partials.steps(context),
        ]
        own = Solution(steps)
        left = max(self.workspace_limit - own.workspace(threads=1), _FALLBACK_BYTES)
        return Solution.chain(own, context.fallback(self.problem, UNFIT, left))

    def _shared_out(self) -> Blocks:
        """Blocks that keep all threads busy. The order of each sum stays as it is."""
        b, threads = self.blocks, self.context.threads
        while (items := self.items(b) * self.partials.count) % threads and items < 4 * threads:
            if b.groups > 1:
                b = attrs.evolve(b, groups=ceil_div(b.groups, 2))
            elif b.channels > b.filters:
                b = attrs.evolve(b, channels=ceil_div(b.channels, 2))
            elif b.filters > 1:
                b = attrs.evolve(b, filters=ceil_div(b.filters, 2))
            else:
                break
        return b

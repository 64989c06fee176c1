"""One pass transforms the input, and the next multiplies it by weights that are never stored.

With many channels and few tiles, the transformed weights are far larger than all else. Here each
of their panels is made in the first level of cache, from w itself, and used up at once.
"""

import math
from collections.abc import Iterator

import attrs

from kernelry.planning import costs
from kernelry.planning.costs import ceil_div, even_block
from kernelry.planning.panels import wish_arguments
from kernelry.planning.survey import survey_arguments
from kernelry.problems import ConvProblem
from kernelry.solvers import Buffer, Context, NativeStep, Solution, counters, shared
from kernelry_winograd.forward import ForwardPlan
from kernelry_winograd.plan import WinogradConfig

_PANEL_BYTES = 8 << 10  # at one point; it shares the first cache with what it is made of
_MOST_BYTES = 2 * costs.NEAR_BYTES  # More spectra would not wait in any cache.
_SPARE_BYTES = 256 << 10  # for the fallback, and for small things


class Multipass(ForwardPlan):
    """The passes alternate, on rounds of as many tiles as the workspace holds."""

    blocks = (16, 32, 64)

    def __init__(self, problem: ConvProblem, context: Context, config: WinogradConfig) -> None:
        super().__init__(problem, context, config)
        g, tiling, threads = self.g, self.tiling, context.threads
        self.channel_block = self.channel_part(_PANEL_BYTES // self.itemsize // self.width)
        self.row = self.row_of(self.channel_block)
        self.planes = g.groups * ceil_div(g.channels, self.channel_block) * tiling.points
        self.panel_values = self.channel_block * tiling.pieces * self.width

        own = (tiling.slots + tiling.taps[0] + 1) * self.panel_values
        own += tiling.inputs[0] * self.strip_values(config.tiles)
        room = min(context.room(problem), _MOST_BYTES * threads) - threads * _SPARE_BYTES
        free = room // self.itemsize - threads * own - self.planes * self.lanes
        fitting = free // (self.planes * self.row + threads * self.product_values)
        self.round_blocks = ceil_div(threads, g.groups * self.panels)
        self.round = even_block(tiling.tiles, min(config.tiles * self.round_blocks, fitting))

    def _input_seconds(self) -> float:
        vectors = self.g.groups * self.reads_of(self.g.channels)
        return costs.seconds(1.4 * self.round * vectors * self.transform_cycles(self.round) + 3000)

    def _product_seconds(self) -> float:
        g, tiling, count = self.g, self.tiling, self.round
        vectors = g.groups * self.panels * self.vectors
        product = g.groups * self.product_cycles(count, self.channel_block * tiling.pieces)
        weights = 3 * vectors * self.depth * tiling.points + self.gathering_cycles()
        writing = vectors * count * self.transform_cycles(count)
        w, spectra = self.problem.inputs["w"].nbytes, self.itemsize * self.planes * count * self.row
        memory = costs.memory_cycles(
            1.6 * w + 0.4 * self.panels * spectra, w + spectra, self.context
        )
        return costs.seconds(tiling.points * product + weights + writing + memory + 3000)

    def seconds(self) -> float:
        rounds = ceil_div(self.tiling.tiles, self.round)
        images = costs.seconds(3 * self.image_cycles())
        return rounds * (self._input_seconds() + self._product_seconds()) + images

    def _steps(self, unfit: Buffer) -> Iterator[NativeStep]:
        g, tiling, threads = self.g, self.tiling, self.context.threads
        rounds, plane = ceil_div(tiling.tiles, self.round), self.odd_vectors(self.round * self.row)
        fewest, unfit_inputs = tiling.tiles // rounds, counters("unfit_inputs")
        reading, multiplying = (min(n, fewest) for n in (threads, self.round_blocks))
        block = ceil_div(self.round, multiplying)
        common = {
            "multipass": True,
            "first_tile": 0,
            "tiles": 0,
            "channel_block": self.channel_block,
            "spectra": shared("spectra", self.planes * plane, self.target.dtype),
            "spectra_steps": (plane, self.row),
            "packed": self.scratch("panel", self.panel_values),
            "weights_step": 0,
            "products": self.scratch("products", block * self.product_values),
            "products_step": 0,
            "unfit_before": unfit_inputs,
            **wish_arguments(self.problem, 0),
        }
        inputs = {
            **survey_arguments("tally", g.groups * tiling.tiles * tiling.points * self.depth),
            "blocks": reading,
            "splits": 1,
            "busy_panels": 0,
            "reports": rounds * g.groups * reading,
            "unfit": unfit_inputs,
        }
        products = {
            **survey_arguments("weight_tally", math.prod(self.problem.w)),
            "blocks": multiplying,
            "splits": self.panels,
            "busy_panels": self.panels,
            "reports": rounds * g.groups * multiplying * self.panels,
            "unfit": unfit,
        }
        passes = [
            self.step(seconds, count, self.channel_block, **common, **own)
            for seconds, count, own in (
                (self._input_seconds(), ceil_div(self.round, reading), inputs),
                (self._product_seconds(), block, products),
            )
        ]
        for at in range(rounds):
            first, stop = (tiling.tiles * n // rounds for n in (at, at + 1))
            for step in passes:
                arguments = dict(step.arguments, first_tile=first, tiles=stop - first)
                yield attrs.evolve(step, arguments=arguments)

    def solution(self) -> Solution:
        unfit = counters("unfit")
        return Solution.chain(
            Solution(self._steps(unfit)), self.context.fallback(self.problem, unfit)
        )

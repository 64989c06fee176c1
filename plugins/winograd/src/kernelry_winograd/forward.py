"""What the fused and the multi-pass form share: the kernel, and the transform of the weights."""

from typing import Any

import numpy as np

from kernelry.planning import tiles
from kernelry.planning.costs import ceil_div, even_block
from kernelry.problems import ConvProblem
from kernelry.solvers import Context, NativeStep, operands, table
from kernelry_winograd.plan import HEAVY_WEIGHTS, LONGEST_RUN, Plan, WinogradConfig

_SHALLOWEST = 12  # channels; with fewer, the products wait for their stores


class ForwardPlan(Plan):
    def __init__(self, problem: ConvProblem, context: Context, config: WinogradConfig) -> None:
        super().__init__(problem, context, config)
        self.depth = self.g.channels * self.tiling.pieces
        self.vectors = tiles.best_width(self.g.filters, self.target)
        if self.depth * self.g.filters >= HEAVY_WEIGHTS and self.vectors == 4:
            self.vectors = 2  # Where the weights come from memory, narrow panels keep up better.
        self.width = self.vectors * self.lanes
        self.panels = ceil_div(self.g.filters, self.width)
        self.product_values = self.tiling.points * self.width + self.lanes
        """For one tile and one panel."""

    def channel_part(self, depth: int) -> int:
        """Even blocks of whole vectors of channels, which have about that depth at most."""
        most = depth // self.lanes // self.tiling.pieces
        vectors = even_block(self.vectors_of(self.g.channels), most)
        return min(vectors * self.lanes, self.g.channels)

    def product_cycles(self, count: int, run: int) -> float:
        """For a block of tiles with all of a group's filters, at one point."""
        runs = ceil_div(self.depth, run)
        depth = max(ceil_div(self.depth, runs), _SHALLOWEST)
        cycles = tiles.product_cycles(count, self.g.filters, depth, self.vectors, self.target)
        return 1.05 * runs * cycles

    def gathering_cycles(self) -> float:
        """For transposing all of w, which goes by whole squares."""
        columns = self.g.groups * self.panels * self.width
        return 9 * columns * self.g.taps * self.vectors_of(self.g.channels)

    def weight_arguments(self, channels: int) -> dict[str, Any]:
        """For `weights_kernel`, on so many channels at a time."""
        tiling, lanes, dtype = self.tiling, self.lanes, self.target.dtype
        step = self.odd_vectors(channels * tiling.pieces * self.width)
        places = self.places(step, self.width)[..., None] + np.arange(lanes) * self.width
        down, across = tiling.transforms()
        short = tiling.slots * tiling.pieces > self.g.taps
        return {
            "w": operands(self.problem)["w"],
            "window_taps": self.g.taps,
            "taps_first": self.problem.w_channels_last,
            "places": table(places if self.problem.w_channels_last else places.swapaxes(1, 2)),
            "width": self.width,
            "panels": self.panels,
            "inputs": tiling.inputs,
            "down": table(down.weights, dtype),
            "across": table(across.weights, dtype),
            "slots": self.scratch("slots", tiling.slots * step),
            "halves": self.scratch("halves", tiling.taps[0] * step),
            "slot_step": step,
            "short_pieces": tiling.slots * step if short else 0,
        }

    def step(self, seconds: float, count: int, channels: int, **arguments: Any) -> NativeStep:
        """On blocks of at most `count` tiles, with the weights of so many channels transformed."""
        arguments |= {
            **self.g.arguments(self.problem),
            **self.tile_arguments(count),
            **self.weight_arguments(channels),
            "run": even_block(arguments["channel_block"] * self.tiling.pieces, LONGEST_RUN),
        }
        rows = tiles.tile_rows(self.vectors, self.target)
        options = {"rows": rows, "vectors": self.vectors, "activation": self.problem.activation}
        tasks = self.g.groups * arguments["blocks"] * arguments["splits"]
        kernel = self.kernel("forward_kernel", **options)
        # In one order, the arguments make one signature, and so one compilation.
        return NativeStep(kernel, dict(sorted(arguments.items())), tasks, seconds)

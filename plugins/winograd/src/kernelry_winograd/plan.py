"""What the plans of all Winograd solvers have in common."""

import abc
import math
from typing import Any, ClassVar

import attrs
import numpy as np

from kernelry.planning import layouts
from kernelry.planning.costs import ceil_div, memory_cycles, target_for
from kernelry.planning.geometry import Geometry, zeros
from kernelry.solvers import Buffer, Context, Kernel, Solution, private
from kernelry_winograd.tiling import Tiling

LONGEST_RUN = 128
"""Products that are summed in a register. Longer sums would round more."""

HEAVY_WEIGHTS = 1 << 16
"""Channels times filters. From there on, the transformed weights do not stay in cache."""


@attrs.frozen
class WinogradConfig:
    size: int
    """Inputs in a tile along each axis that has a window: m + r - 1 for F(m, r) and for F(r, m).

    A window that is at least as long, or has over 7 taps, is cut into pieces.
    """

    tiles: int
    """Tiles in a block, at most. Their transforms stay in cache while the filters pass by."""


class Plan(abc.ABC):
    """The sizes, the costs and the steps that follow from a problem and a config."""

    gradient: ClassVar[bool] = False

    blocks: ClassVar[tuple[int, ...]]
    """The values of `WinogradConfig.tiles` that are worth trying, in ascending order."""

    def __init__(self, problem: Any, context: Context, config: WinogradConfig) -> None:
        self.problem, self.context, self.config = problem, context, config
        self.forward = problem.forward
        self.g, self.target = Geometry.of(self.forward), target_for(problem, context)
        self.tiling, self.lanes = Tiling.of(self.g, config.size), self.target.lanes
        self.itemsize = self.target.vector_bytes // self.lanes
        self.channels_last = layouts.suits(self.forward, channels_last=True)

    @abc.abstractmethod
    def seconds(self) -> float: ...

    @abc.abstractmethod
    def solution(self) -> Solution: ...

    def vectors_of(self, values: int) -> int:
        return ceil_div(values, self.lanes)

    def odd_vectors(self, values: int) -> int:
        """Room for the values. Arrays that are so far apart use all sets of a cache."""
        return (self.vectors_of(values) | 1) * self.lanes

    def row_of(self, channels: int) -> int:
        """Room for one tile's spectrum at one point. The last piece's last vector is whole."""
        spare = -channels % self.lanes
        return self.vectors_of(channels * self.tiling.pieces + spare) * self.lanes

    def scratch(self, name: str, values: int) -> Buffer:
        return private(name, values, self.target.dtype)

    def strip_values(self, tiles: int) -> int:
        """In one row of the strip, through which channels first passes."""
        pixels = self.tiling.strip_pixels(tiles) + self.lanes
        return 0 if self.channels_last else pixels * self.lanes

    def tile_arguments(self, tiles: int) -> dict[str, Any]:
        """For `tiles.Tiles`, on blocks of at most so many."""
        step = self.strip_values(tiles)
        return {
            **self.tiling.arguments(),
            "strip": self.scratch("strip", max(self.tiling.inputs[0] * step, 1)),
            "strip_step": step,
            "zeros": zeros(self.lanes, self.forward.dtype),
        }

    def places(self, slot_step: int, unit: int) -> np.ndarray:
        """The taps' places in [slot][depth][unit]: for whole vectors of channels, then the last."""
        counts = self.lanes, self.g.channels % self.lanes
        return np.array([self.tiling.places(slot_step, count * unit) for count in counts])

    def kernel(self, name: str, **options: Any) -> Kernel:
        tiling = self.tiling
        options |= {"outputs": tiling.outputs, "taps": tiling.taps}
        options["channels_last"] = self.channels_last
        return Kernel(f"kernelry_winograd.{name}:{name}", options, self.target.dtype)

    def reads_of(self, channels: int) -> float:
        """The transforms for one tile of x. Part of a vector is slower, and so is a stride."""
        vectors = self.vectors_of(channels) + bool(channels % self.lanes)
        return vectors * self.tiling.pieces * (2 if self.g.stride[2] > 1 else 1)

    def image_cycles(self) -> float:
        """For a pass over all operands but w. A group uses only some of the lines it fetches."""
        nbytes = sum(t.nbytes for name, t in self.problem.operands.items() if name != "w")
        scattered = self.g.groups > 1 and self.channels_last
        return memory_cycles(nbytes, nbytes, self.context) * (3 if scattered else 1)

    def transform_cycles(self, block: int) -> float:
        """For one vector of channels of one tile, either way, in blocks of so many tiles."""
        tiling = self.tiling
        cycles = tiling.points * (1.5 if 1 in tiling.inputs else 3) + 5
        if self.channels_last:
            return cycles
        run = min(block, tiling.grid[2])
        squares = tiling.inputs[0] * self.vectors_of(tiling.strip_pixels(run))
        return cycles + 1.3 * self.lanes * squares / run

    def error(self) -> float:
        """What to expect on random data, as a share of the largest output."""
        transforms = self.tiling.transforms(self.gradient)
        runs = 0 if self.gradient else self.g.channels * self.tiling.pieces / 32
        direct = 1.5 * float(np.finfo(self.target.dtype).eps) * math.sqrt(1 + runs / LONGEST_RUN)
        return direct * math.prod(each.amplification for each in transforms)

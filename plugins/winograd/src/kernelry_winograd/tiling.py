"""Cuts any convolution into dense ones of few taps, and its outputs into tiles.

The taps that a stride brings to the same inputs form a phase, and a long phase is cut into pieces.
Each piece reads x from an offset of its own, and counts as further channels. So do the taps along
the depth, which is not transformed. With a dilation, the outputs of a tile lie some way apart.
"""

import functools
import itertools
import math
from typing import Any

import attrs
import numpy as np

from kernelry.planning.costs import ceil_div
from kernelry.planning.geometry import Geometry
from kernelry.solvers import table
from kernelry_winograd.transforms import Transforms, transforms

_LONGEST_WHOLE = 7


@attrs.frozen
class Axis:
    window: int

    tap_step: int = 1
    """Between the taps of a phase."""

    gap: int = 1
    """Between the outputs of a tile."""

    taps: int = 1
    """In a piece. Zeros fill up a shorter one."""

    size: int = 1
    """Inputs in a tile."""

    @classmethod
    @functools.cache
    def of(cls, window: int, stride: int, dilation: int, size: int) -> "Axis":
        """A short phase that fits in a tile stays whole. Others are cut for the fewest products."""
        common = math.gcd(stride, dilation)
        longest = ceil_div(window, stride // common)
        if longest == 1:
            return cls(window)
        whole = longest < size and longest <= _LONGEST_WHOLE
        choices = [longest] if whole else range(min(longest, size - 1), 1, -1)
        axes = (cls(window, stride // common, dilation // common, taps, size) for taps in choices)
        return min(axes, key=lambda axis: len(axis.starts) / axis.outputs)

    @property
    def outputs(self) -> int:
        return self.size - self.taps + 1

    @functools.cached_property
    def starts(self) -> list[int]:
        """Each piece's first tap."""
        return [tap for tap in range(self.window) if tap // self.tap_step % self.taps == 0]

    def place(self, tap: int) -> tuple[int, int]:
        """A tap's piece, and its position there."""
        position = tap // self.tap_step % self.taps
        return self.starts.index(tap - position * self.tap_step), position


@attrs.frozen
class Tiling:
    """Pairs are (height, width). A tile's points are numbered column by column."""

    g: Geometry
    axes: tuple[Axis, ...]
    inputs: tuple[int, ...]
    outputs: tuple[int, ...]
    taps: tuple[int, ...]
    pieces: int

    phases: tuple[int, ...]
    """How many tiles interleave."""

    grid: tuple[int, ...]
    """An image's tiles: planes times phases, rows and columns."""

    @classmethod
    @functools.lru_cache(maxsize=256)
    def of(cls, g: Geometry, size: int) -> "Tiling":
        flat = [Axis.of(g.window[at], g.stride[at], g.dilation[at], size) for at in (1, 2)]
        axes, sizes = (Axis(g.window[0]), *flat), list(zip(flat, g.y_size[1:]))
        phases = tuple(min(axis.gap, total) for axis, total in sizes)
        grid = (ceil_div(total, axis.gap * axis.outputs) for axis, total in sizes)
        return cls(
            g,
            axes,
            inputs=tuple(axis.size for axis in flat),
            outputs=tuple(axis.outputs for axis in flat),
            taps=tuple(axis.taps for axis in flat),
            pieces=math.prod(len(axis.starts) for axis in axes),
            phases=phases,
            grid=(g.y_size[0] * math.prod(phases), *grid),
        )

    @functools.cached_property
    def points(self) -> int:
        return math.prod(self.inputs)

    @functools.cached_property
    def tiles(self) -> int:
        return self.g.batch * math.prod(self.grid)

    @property
    def slots(self) -> int:
        """The taps of a piece, row by row."""
        return math.prod(self.taps)

    def transforms(self, gradient: bool = False) -> list[Transforms]:
        return [transforms(*pair, gradient) for pair in zip(self.outputs, self.taps)]

    def places(self, slot_step: int, piece_step: int) -> np.ndarray:
        """Where each of the window's taps belongs in an array of slots and pieces."""
        pieces = slots = np.zeros(1, int)
        for axis in self.axes:
            piece, position = zip(*map(axis.place, range(axis.window)))
            pieces = np.add.outer(pieces * len(axis.starts), piece).ravel()
            slots = np.add.outer(slots * axis.taps, position).ravel()
        return slots * slot_step + pieces * piece_step

    def strip_pixels(self, tiles: int) -> int:
        """The inputs in one row that a run of at most so many tiles reaches over."""
        steps = min(tiles, self.grid[2]) * self.outputs[1] + self.taps[1] - 2
        return steps * self.g.stride[2] + 1

    def arguments(self) -> dict[str, Any]:
        """For `tiles.Tiles`."""
        g, starts = self.g, list(itertools.product(*(axis.starts for axis in self.axes)))
        # At most so many tiles read one input: in each phase, those of all its pieces.
        repeats = math.prod(
            ceil_div(axis.size, axis.outputs) * ceil_div(len(axis.starts), axis.tap_step)
            for axis in self.axes
        )
        return {
            "grid": self.grid,
            "all_tiles": self.tiles,
            "phases": self.phases,
            "gap": tuple(axis.gap for axis in self.axes[1:]),
            "pieces": self.pieces,
            "piece_offsets": table(np.array(starts) * g.dilation - g.before),
            "repeats": repeats,
        }

"""How a convolution is cut into tiles of a matrix product."""

import functools
import math

import attrs

from kernelry.planning.costs import ceil_div
from kernelry.problems import ConvProblem

LINE = 128
"""The bytes of a cache line."""

WIDEST_LOAD = 16
"""The most bytes that a thread loads or stores at once."""

_MANY_FLOPS = 5e9  # From here on, filters that lie astride cache lines cost more than a copy.


@attrs.frozen
class Config:
    rows: int
    """Output pixels in a tile."""

    columns: int
    """Filters in a tile."""

    depth: int
    """Terms of the sum in one step."""

    warps: int

    stages: int
    """Steps whose operands are in shared memory or on their way there."""

    parts: int = 1
    """Blocks that share a tile's sum, where there are too few tiles to fill the GPU."""

    pad: int = 1
    """Channels are padded to a multiple of this, which makes loads wider but may cost a copy."""


@attrs.frozen
class Tiling:
    """The sizes that follow from a config. Channels and filters count one group."""

    problem: ConvProblem
    config: Config

    prepared: bool = True
    """Whether arranging the weights is paid for only once."""

    @functools.cached_property
    def itemsize(self) -> int:
        return 4 if self.problem.dtype == "float32" else 2

    @property
    def splits(self) -> bool:
        """Whether values are multiplied as a high and a low part."""
        return self.problem.dtype == "float32"

    @property
    def w_parts(self) -> int:
        return 2 if self.splits else 1

    @functools.cached_property
    def rows(self) -> int:
        return math.prod(self.problem.y) // self.problem.w[0]

    @property
    def filters(self) -> int:
        return self.problem.w[0] // self.problem.groups

    @functools.cached_property
    def channels(self) -> int:
        return ceil_div(self.problem.w[1], self.config.pad) * self.config.pad

    @functools.cached_property
    def depth(self) -> int:
        return math.prod(self.problem.window) * self.channels

    @functools.cached_property
    def steps(self) -> int:
        """Of one part."""
        return ceil_div(self.depth, self.config.depth * self.config.parts)

    @property
    def column_tiles(self) -> int:
        return ceil_div(self.filters, self.config.columns)

    @functools.cached_property
    def tiles(self) -> int:
        return ceil_div(self.rows, self.config.rows) * self.problem.groups * self.column_tiles

    @property
    def x_elements(self) -> int:
        """With the channels padded."""
        return math.prod(self.problem.x) // self.problem.w[1] * self.channels

    @property
    def arranges_x(self) -> bool:
        x = self.problem.x
        in_order = self.problem.channels_last or x[1] == 1 or math.prod(x[2:]) == 1
        return not in_order or self.channels != self.problem.w[1]

    @property
    def arranges_w(self) -> bool:
        w = self.problem.w
        in_order = self.problem.w_channels_last or w[1] == 1 or math.prod(w[2:]) == 1
        worth_aligning = self.prepared or self.problem.flops > _MANY_FLOPS
        astride = worth_aligning and self.depth * self.itemsize % LINE != 0
        return not in_order or self.channels != w[1] or self.splits or astride

    @property
    def w_pitch(self) -> int:
        """From one filter to the next. Arranged ones start on a cache line."""
        line = LINE // self.itemsize
        return self.w_parts * ceil_div(self.depth, line) * line if self.arranges_w else self.depth

    @property
    def sum_elements(self) -> int:
        """The float32 values that the parts hand on."""
        parts = self.config.parts
        return parts * self.rows * self.problem.w[0] if parts > 1 else 0

    @property
    def workspace(self) -> int:
        return self.arranges_x * self.x_elements * self.itemsize + 4 * self.sum_elements

    @property
    def shared_bytes(self) -> int:
        c = self.config
        x_stages = c.stages - self.splits  # To be split, one stage moves on to registers.
        lanes = x_stages * c.rows + c.stages * c.columns * self.w_parts
        return lanes * c.depth * self.itemsize

    @property
    def accumulators(self) -> int:
        """The registers in which a thread keeps its sums."""
        c = self.config
        return self.w_parts * c.rows * c.columns // (32 * c.warps)

    @property
    def most_registers(self) -> int | None:
        """Left alone, the compiler often takes a few more, and only half as many blocks fit."""
        wide_loads = self.channels * self.itemsize % WIDEST_LOAD == 0
        two_could_fit = self.config.warps == 8 and self.accumulators <= 64
        return 128 if wide_loads and two_could_fit else None

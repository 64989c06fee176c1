"""Two ways to lay vectors over a gather. Each serves resampling and its gradient."""

import math
from typing import Any

from kernelry.planning.costs import ceil_div, even_block
from kernelry.planning.nests import Loop
from kernelry.problems.resampling import Resampling
from kernelry.solvers import Context, Refusal, Verdict, private
from kernelry_resampling.axes import Gather
from kernelry_resampling.plan import LONGEST_BLOCK, MOST_WEIGHTS, Plan

ROWS = 4
"""So many rows are permuted together, and share what is read from the tables."""

_MOST_TAPS = 4096  # Each takes a vector in the table.
_BAND = 3 << 10  # elements of blended rows, which stay in the first cache
_ROWS_PER_TABLE = 48  # A table costs as much to fill as several rows to resample.
_AHEAD = 512  # elements of the target that are fetched in advance, at least


class Channels(Plan):
    """Sums whole pixels, with one weight for all lanes.

    The line is the innermost axis that is not resampled, and all that are get blended.
    """

    method = "channels"

    def __init__(self, problem: Resampling, context: Context) -> None:
        super().__init__(problem, context)
        others = self.gather.others
        self.planes, self.blended = others.outer, self.gather.axes
        self.line = others.inner if others.loops else Loop(1, dict.fromkeys(others.names, 1))

    @property
    def piece(self) -> int:
        vectors = even_block(ceil_div(self.line.size, self.lanes), self.task_size // self.lanes)
        return min(vectors * self.lanes, self.line.size)

    def cycles(self) -> float:
        size, taps = self.line.size, self.gather.mean_taps(*self.blended)
        loads = taps * (self.access_cycles("source", size) + 1 + self.gather.backward)
        return self.lines * (4 + loads + self.access_cycles("target", size))


class Rows(Plan):
    """Sums whole rows into cache, and resamples along each by permuting its vectors.

    The line is the innermost resampled axis, with the channels of its pixels if those are few.
    A vector of targets is a `group` of whole pixels, whose sources lie in `width` vectors.
    """

    method = "rows"

    @staticmethod
    def accepts(gather: Gather) -> Verdict:
        if not gather.axes:
            return Refusal("needs an axis that changes, got none")
        if (taps := gather.taps(gather.axes[-1])) > _MOST_TAPS:
            return Refusal(f"needs at most {_MOST_TAPS} terms in a sum along a row, got {taps}")
        return True

    def __init__(self, problem: Resampling, context: Context) -> None:
        super().__init__(problem, context)
        others, inner, row = self.gather.others, self.gather.others.inner, self.gather.axes[-1]
        along = Loop(row.targets, {"target": row.target_stride, "source": row.source_stride})
        mixed = 1 < inner.size <= self.lanes and along.continues(inner)
        self.channels, self.planes = (inner.size, others.outer) if mixed else (1, others)
        self.line = Loop(row.targets * self.channels, (inner if mixed else along).strides)
        self.blended, paired = self.gather.axes[:-1], not self.gather.copies
        self.taps = 2 * ceil_div(self.gather.taps(row), 2) if paired else 1

        def group_for(width: int) -> int:
            found = row.targets_within(width * self.lanes // self.channels - paired)
            return int(min(found, row.targets, self.lanes // self.channels))

        self.group = group_for(2)
        self.width = 1 if group_for(1) == self.group else 2
        most = min(
            LONGEST_BLOCK // self.lanes,
            MOST_WEIGHTS // (self.taps * self.lanes),
            row.targets_within(2 * LONGEST_BLOCK // self.channels) // self.group,
        )
        self.groups = even_block(ceil_div(row.targets, self.group), most)
        self.row = row._replace(block=min(self.groups * self.group, row.targets))

    @property
    def piece(self) -> int:
        return int(self.row.block * self.channels)

    @property
    def task_lines(self) -> int:
        rows = _ROWS_PER_TABLE // math.ceil(self.gather.mean_taps(*self.blended) / 2)
        return max(super().task_lines, rows, ROWS)

    def own_options(self) -> dict[str, Any]:
        return {"width": self.width}

    def own_arguments(self) -> dict[str, Any]:
        # Every tap loads a whole window, also those for which a pixel has no source.
        length = (self.row.reach(self.row.block) + self.taps) * self.channels
        pitch = (ceil_div(length, self.lanes) + self.width) * self.lanes
        band, source = max(_BAND // (pitch * ROWS), 1) * ROWS, self.gather.source.tensor
        down = [self.planes.inner.strides["target"], *(a.target_stride for a in self.blended)][-1]
        vectors = self.groups, self.lanes
        return {
            "row": tuple(self.row),
            "channels": self.channels,
            "group": self.group,
            "taps": self.taps,
            "pitch": pitch,
            "band": band,
            "ahead": down * max(ROWS, ceil_div(_AHEAD, self.line.size)),
            "source_end": source.span.stop,
            "blends": private(
                "blends", (band, pitch), source.dtype if self.gather.copies else self.sum_dtype
            ),
            "addresses": private("addresses", (band, 2), "int64"),
            "windows": private("windows", self.groups, "int64"),
            "places": private("places", vectors, self.sum_dtype.replace("float", "int")),
            "weights": private("weights", (self.taps, *vectors), self.sum_dtype),
        }

    def cycles(self) -> float:
        groups, sources = ceil_div(self.row.targets, self.group), self.row.sources * self.channels
        blending = self.gather.mean_taps(*self.blended) * self.access_cycles("source", sources)
        storing = self.access_cycles("target", self.group * self.channels)
        permuting = groups * (0.4 * (self.width + 1) * self.taps + storing)
        tables = ceil_div(self.lines, self.task_lines) * groups * (40 + 10 * self.taps)
        return max(self.lines, ROWS) * (16 + blending + permuting) + tables

"""Plans the walk over the output that all three directions share."""

import functools
import itertools
import math
from collections.abc import Iterator, Mapping
from typing import Any

import attrs

from kernelry.planning.costs import NEAR_BYTES, ceil_div, cpu_of, even_block, target_for
from kernelry.planning.panels import wish_arguments
from kernelry.problems import ConvBackwardData, ConvBackwardWeights
from kernelry.problems.tensor import Shape
from kernelry.solvers import Context, Refusal, Verdict, private, table
from kernelry_direct.channelwise.correlation import Correlation, Phase
from kernelry_direct.channelwise.lanes import Lanes
from kernelry_direct.channelwise.packing import packing_arguments
from kernelry_direct.sliding import LONGEST_SUM, Segments, TileConfig, tile_counts, tile_sizes

HEADER = 8
"""The words of a segment's table that come before its addresses."""

_MOST_TAPS = 32
_MOST_UNROLLED = 64  # multiplications for each pixel of a tile
_MOST_ADDRESSES = 1 << 17
_DEEPEST = 1 << 14
_STRIP_TILES = 16
_SHALLOW = 16  # products in a lane


@attrs.frozen
class Plan:
    """Images are walked in strips, row by row, phase by phase. For each row, every segment gets a
    table of its inputs' addresses, so that tiles need not mind the padding."""

    c: Correlation
    lanes: Lanes
    sizes: tuple[int, ...]
    segments: Segments

    stride: int
    """The entries in a table from one output's inputs to the next one's."""

    task_vectors: int
    """So many vectors' weights stay in L2."""

    strip_tiles: int
    """In a strip's row, at most."""

    wishes: Mapping[str, Any]

    def verdict(self) -> Verdict:
        if self.lanes.depth > _DEEPEST:
            return Refusal(f"needs at most {_DEEPEST} products in a lane, got {self.lanes.depth}")
        most = _MOST_ADDRESSES // self._pitch(self.sizes[0])
        if self.slots > most:
            return Refusal(f"needs a window of at most {most} segments, got {self.slots}")
        return True

    @property
    def slots(self) -> int:
        """The segments of a phase, at most."""
        rows = (max(len(phase.taps) for phase in axis) for axis in self.c.phases[:2])
        return math.prod(rows) * self.segments.pieces

    @functools.cached_property
    def columns(self) -> int:
        """Of a strip."""
        spare = _MOST_ADDRESSES // self.slots - self._pitch(0)
        tiles = min(spare // (self.stride * self.sizes[0]), self.strip_tiles)
        width, tile = self.c.grid[2], self.sizes[0]
        return min(even_block(ceil_div(width, tile), tiles) * tile, width)

    @property
    def strips(self) -> int:
        return ceil_div(self.c.grid[2], self.columns)

    @property
    def lines(self) -> int:
        """The rows of all strips."""
        return self.c.g.batch * self.c.grid[0] * self.c.grid[1] * self.strips

    @property
    def line_tiles(self) -> int:
        return sum(count for _, count in tile_counts(self.columns, self.sizes))

    @property
    def splits(self) -> int:
        return ceil_div(self.lanes.vectors, self.task_vectors)

    def _pitch(self, columns: int) -> int:
        """A table is written in whole vectors."""
        addresses = (columns + self.sizes[-1]) * self.stride + self.segments.lengths[0]
        return HEADER + 8 * ceil_div(addresses, 8)

    def options(self) -> dict[str, Any]:
        return {
            "lanes": self.lanes.option,
            "sizes": self.sizes,
            "lengths": self.segments.lengths,
            "stride": self.stride,
        }

    def arguments(self) -> tuple[dict[str, Any], dict[str, Any]]:
        """For `rows_kernel`, and for `packing_kernel`."""
        c, g = self.c, self.c.g
        phases, segments = [], list[tuple[int, ...]]()
        weights, done = dict[tuple[int, ...], int](), 0  # Phases with the same taps share them.
        for phase in itertools.product(*c.phases):
            bounds = [len(segments)]
            for length in self.segments.lengths:
                for inputs, taps in self._segments(phase, length):
                    if taps not in weights:
                        weights[taps], done = done, done + length * self.lanes.passes
                    segments.append((*inputs, weights[taps]))
                bounds.append(len(segments))
            phases.append([*(axis.first for axis in phase), *bounds])
        pitch = self._pitch(self.columns)
        walk = {
            **g.sizes(),
            **self.lanes.arguments(),
            "grid": c.grid,
            "y_step": c.y_step,
            "lines": self.lines,
            "strips": self.strips,
            "columns": self.columns,
            "phases": table(phases),
            "phase_count": len(phases),
            "segments": table(segments),
            "x_step": g.stride[2] // self.stride,
            "addresses": private("addresses", self.slots * pitch, "int64"),
            "pitch": pitch,
            "line_segments": len(segments) * self.line_tiles,
            **self.wishes,
            **self._fresh_inputs(),
        }
        return walk, packing_arguments(c, self.lanes, list(weights))

    def _fresh_inputs(self) -> dict[str, Any]:
        """The starts of the rows that a line is the first to read."""
        planes, rows, columns = ({at for p in axis for at in p.inputs} for axis in self.c.phases)
        stride, left = self.c.g.stride, min(columns)
        fresh = [(max(planes), row, left) for row in sorted(rows) if row + stride[1] not in rows]
        halo = min(max(columns) - left, self.columns)
        return {"fresh": table(fresh), "fresh_count": len(fresh), "halo": halo}

    def _segments(self, phase: tuple[Phase, ...], length: int) -> Iterator[tuple[Shape, Shape]]:
        """For each: its first input and its taps."""
        (planes, rows, columns), g = phase, self.c.g
        for i, plane in zip(planes.taps, planes.inputs):
            for j, row in zip(rows.taps, rows.inputs):
                first = (i * g.window[1] + j) * g.window[2]
                for at in self.segments.starts(len(columns.taps), length):
                    numbers = tuple(first + tap for tap in columns.taps[at : at + length])
                    yield (plane, row, columns.inputs[at]), numbers


@functools.lru_cache(maxsize=16)
def plan_for(problem: Any, context: Context, config: TileConfig) -> Plan:
    """For a problem in any direction."""
    forward = problem.forward
    describe = Correlation.adjoint if isinstance(problem, ConvBackwardData) else Correlation.forward
    # A signal may come in pieces that depend on the threads, and the order of its sums must not.
    c = describe(forward).undilated(any_length=math.prod(forward.x[3:]) == 1)
    target, cpu = target_for(problem, context), cpu_of(context)
    g, sizes = c.g, tile_sizes(config, exact=isinstance(problem, ConvBackwardWeights))
    lanes = Lanes.of(g, target.lanes)
    stride, uneven = divmod(g.stride[2], c.phases[2][0].inputs.step)

    # Under a stride, more taps are under way at once than there are outputs.
    longest = _MOST_TAPS if stride == 1 else target.registers - sizes[0] - 2
    longest = min(longest, (_MOST_UNROLLED if lanes.shuffles else LONGEST_SUM) // lanes.passes)
    chains = [len(phase.taps) for phase in c.phases[2]]
    segments = Segments.of(chains, max(longest, 1))
    if uneven or stride >= segments.lengths[0]:
        segments, stride = Segments.of(chains, 1), 1

    vectors = even_block(lanes.vectors, cpu.l2_bytes // 4 // (lanes.depth * target.vector_bytes))
    # In a narrow strip, the rows that a small window reads again are still in L1.
    tile_bytes = sizes[0] * g.stride[2] * g.groups * g.channels * forward.inputs["x"].itemsize
    narrow = g.dilation[1] == 1 < g.window[1] and g.window[0] * g.window[1] <= 5
    tiles = min(cpu.l1_bytes // 6 // tile_bytes, _STRIP_TILES) if narrow else _STRIP_TILES
    # Small windows leave no time to spare for fetching what is near already.
    near = 1.5 * NEAR_BYTES if lanes.depth <= _SHALLOW else 2 * cpu.l2_bytes
    return Plan(c, lanes, sizes, segments, stride, vectors, tiles, wish_arguments(forward, near))

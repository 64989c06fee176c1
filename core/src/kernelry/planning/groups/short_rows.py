"""Plans a kernel of `simd.groups.short_rows`, for `Groups` that are short rows.

Either each row is contiguous, or the rows are interleaved, like the channels of planar pixels.
"""

from collections.abc import Mapping
from functools import cached_property

import attrs

from kernelry.planning import costs
from kernelry.planning.costs import ceil_div, even_block
from kernelry.planning.groups.geometry import Groups
from kernelry.planning.groups.steps import Recipe
from kernelry.problems.dtypes import SUM_DTYPES
from kernelry.solvers import Buffer, Context, Kernel, NativeStep, Solution, private, shared

_MOST_TERMS = 256  # that are added up in the elements' type
_MOST_STREAMS = 32  # elements of an interleaved row, each of which lies somewhere else
_MOST_ROWS = 64  # in a batch
_ABREAST = 4  # rows that run side by side, on any target
_FEW_ROWS_VECTORS = 16  # in a row, if fewer rows than that have to be repeated
_BATCH_BYTES = 16 << 10  # They should stay in the first cache from pass to pass.
_AHEAD_BYTES = 4 << 10
_STREAMED_BYTES = costs.STREAMED_BYTES // 2  # The last pass alone cannot hide the wait for lines.
_TASK_BYTES = 64 << 10  # at least
_MOST_TASKS = 256
_TASK_ROWS = 32  # that repay a task's start, and beside which its sums of columns are small


@attrs.frozen
class Rows:
    """Like a `Schedule`, for a factory that is marked with `simd.groups.grouped_or_rows`."""

    groups: Groups
    recipe: Recipe
    context: Context

    columns: tuple[str, ...] = ()
    """Results of a pass that are summed over the rows of each task, into `column_sums`."""

    @property
    def _dtype(self) -> str:
        return SUM_DTYPES[self.groups.main.dtype]

    @property
    def _lanes(self) -> int:
        return costs.cpu_of(self.context).target.computing_in(self._dtype).lanes

    @property
    def _interleaved(self) -> bool:
        return not self.groups.by_rows

    @property
    def applies(self) -> bool:
        groups, rows, length = self.groups, self.groups.across.size, self.groups.folded.size
        if len(groups.folded.loops) != 1:
            return False
        if self._interleaved:
            steps = {groups.across.strides[name] for name in groups.elements}
            fits = length <= _MOST_STREAMS and rows >= _MOST_ROWS
            return fits and steps <= {0, 1} and not self.columns
        return (
            set(groups.along.strides.values()) == {1}
            and length <= self._lanes * (_MOST_TERMS if rows >= _ABREAST else _FEW_ROWS_VECTORS)
            and (rows >= _TASK_ROWS or groups.kept.outer.size == 1)
        )

    @cached_property
    def _width(self) -> int:
        """The lanes that a row gets. Several share a register if they have no gaps between them."""
        length, steps = self.groups.folded.size, self.groups.across.strides
        if self._interleaved:
            return 1
        if any(steps[name] not in (0, length) for name in self.groups.elements):
            return self._lanes
        return next((w for w in (self._lanes // 4, self._lanes // 2) if length <= w), self._lanes)

    @property
    def _most_rows(self) -> int:
        return _MOST_ROWS * (4 if self._interleaved else 1)

    @property
    def _batch(self) -> int:
        """The rows that go through all passes together."""
        fitting = min(_BATCH_BYTES // self.groups.group_bytes, self._most_rows)
        least = _MOST_ROWS if self._interleaved else _ABREAST
        unit = max(self._lanes, least) if fitting > self._lanes else least
        return max(fitting // unit * unit, least)

    @cached_property
    def _block(self) -> int:
        """The rows of a task."""
        rows = max(_TASK_BYTES, self.groups.nbytes // _MOST_TASKS) // self.groups.group_bytes
        if self.columns:
            rows = min(max(rows, _TASK_ROWS), _MOST_TERMS * self._lanes // self._width)
        batches = ceil_div(self.groups.across.size, self._batch)
        return self._batch * even_block(batches, rows // self._batch)

    @property
    def _line_blocks(self) -> int:
        return ceil_div(self.groups.across.size, self._block)

    @property
    def _tasks(self) -> int:
        return self.groups.kept.outer.size * self._line_blocks

    @property
    def _pitch(self) -> int:
        return self._width * ceil_div(self.groups.folded.size, self._width)

    @property
    def column_sums(self) -> Mapping[str, Buffer]:
        """Whole vectors from each task, as one or a few padded rows."""
        shape = self._tasks * self._lanes // self._width, self._pitch
        return {name: shared(name, shape, self._dtype) for name in self.columns}

    @property
    def seconds(self) -> float:
        rows, nbytes = self.groups.kept.size, self.groups.nbytes
        cycles = rows * (self._pitch + self._width) / self._lanes * self.recipe.cycles
        return costs.seconds(cycles, costs.memory_cycles(nbytes, nbytes, self.context))

    def _kernel(self) -> Kernel:
        groups, steps = self.groups, dict(self.groups.across.strides)
        if groups.kept.size == 1:  # It has no strides, and gets the kernel of dense rows.
            rank = len(groups.main.shape)
            steps = {name: int(len(b.tensor.shape) == rank) for name, b in groups.elements.items()}
            steps |= dict.fromkeys(groups.per_group, 1)
        known = 1 if self._interleaved else None
        elements = tuple((name, known if steps[name] else 0) for name in groups.elements)
        per_group = tuple((name, 1 if steps[name] == 1 else None) for name in groups.per_group)
        walk = elements, per_group, self.columns, self._width, self._most_rows
        return Kernel(self.recipe.factory, {"rows": walk, **self.recipe.options}, self._dtype)

    def solution(self) -> Solution:
        groups, ahead = self.groups, ceil_div(_AHEAD_BYTES, self.groups.group_bytes)
        arguments = {
            **groups.elements,
            **groups.per_group,
            **self.column_sums,
            **self.recipe.scalars,
            "across": tuple(groups.across.strides.values()),
            "along": tuple(groups.folded.inner.strides.values()),
            "lines": groups.kept.outer.table(),
            "line_blocks": self._line_blocks,
            "rows": groups.across.size,
            "group_nest": groups.folded.table(),
            "count": groups.folded.size,
            "block": self._block,
            "batch": self._batch,
            "ahead": max(ahead, self._batch) if self.recipe.passes > 1 else ahead,
            "carried": private("carried", self._batch * self._pitch, self._dtype),
            "streaming": int(groups.nbytes >= _STREAMED_BYTES and self.recipe.passes > 1),
            "pitch": self._pitch,
        }
        return Solution([NativeStep(self._kernel(), arguments, self._tasks, self.seconds)])

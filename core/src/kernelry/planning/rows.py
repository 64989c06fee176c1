"""Plans a kernel of `simd.rows`, for `Groups` that are short, contiguous rows."""

from collections.abc import Mapping
from functools import cached_property

import attrs

from kernelry.planning import costs
from kernelry.planning.costs import ceil_div, even_block
from kernelry.planning.groups import Groups
from kernelry.planning.schedules import Recipe
from kernelry.problems.dtypes import SUM_DTYPES
from kernelry.solvers import Buffer, Context, Kernel, NativeStep, Solution, private, shared

_MOST_TERMS = 256  # that are added up in the elements' type
_MOST_ROWS = 64  # in a batch
_ABREAST = 4  # rows that run side by side, on any target
_FEW_ROWS_VECTORS = 16  # in a row, if fewer rows than that have to be repeated
_BATCH_BYTES = 16 << 10  # They should stay in the first cache from pass to pass.
_AHEAD_BYTES = 4 << 10
_STREAMED_BYTES = costs.STREAMED_BYTES // 2  # The last pass alone cannot hide the wait for lines.
_TASK_BYTES = 64 << 10  # at least
_MOST_TASKS = 256
_COLUMN_ROWS = 32  # in a task, so that its sums of columns are small beside its rows


@attrs.frozen
class Rows:
    """Like a `Schedule`, for a factory that is marked with `simd.rows.grouped_or_rows`."""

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
    def applies(self) -> bool:
        kept, folded = self.groups.kept, self.groups.folded
        return (
            len(kept.loops) <= 1 == len(folded.loops)
            and set(folded.inner.strides.values()) == {1}
            and folded.size
            <= self._lanes * (_MOST_TERMS if kept.size >= _ABREAST else _FEW_ROWS_VECTORS)
        )

    @cached_property
    def _width(self) -> int:
        """The lanes that a row gets. Several share a register if they have no gaps between them."""
        length, steps = self.groups.folded.size, self.groups.across.strides
        if any(steps[name] not in (0, length) for name in self.groups.elements):
            return self._lanes
        return next((w for w in (self._lanes // 4, self._lanes // 2) if length <= w), self._lanes)

    @property
    def _batch(self) -> int:
        """The rows that go through all passes together."""
        fitting = min(_BATCH_BYTES // self.groups.group_bytes, _MOST_ROWS)
        unit = self._lanes if fitting > self._lanes else _ABREAST
        return max(fitting // unit * unit, _ABREAST)

    @cached_property
    def _block(self) -> int:
        """The rows of a task."""
        rows = max(_TASK_BYTES, self.groups.nbytes // _MOST_TASKS) // self.groups.group_bytes
        if self.columns:
            rows = min(max(rows, _COLUMN_ROWS), _MOST_TERMS * self._lanes // self._width)
        batches = ceil_div(self.groups.kept.size, self._batch)
        return self._batch * even_block(batches, rows // self._batch)

    @property
    def _tasks(self) -> int:
        return ceil_div(self.groups.kept.size, self._block)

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
        groups, steps = self.groups, self.groups.across.strides
        # A single row has no strides. It gets the kernel that dense rows would get.
        single, rank = groups.kept.size == 1, len(groups.main.shape)
        common = {
            n: len(b.tensor.shape) < rank if single else not steps[n]
            for n, b in groups.elements.items()
        }
        elements = tuple((name, 0 if common[name] else None) for name in groups.elements)
        per_group = tuple((n, 1 if single or steps[n] == 1 else None) for n in groups.per_group)
        walk = elements, per_group, self.columns, self._width, _MOST_ROWS
        return Kernel(self.recipe.factory, {"rows": walk, **self.recipe.options}, self._dtype)

    def solution(self) -> Solution:
        groups, ahead = self.groups, ceil_div(_AHEAD_BYTES, self.groups.group_bytes)
        arguments = {
            **groups.elements,
            **groups.per_group,
            **self.column_sums,
            **self.recipe.scalars,
            "across": tuple(groups.across.strides.values()),
            "rows": groups.kept.size,
            "count": groups.folded.size,
            "block": self._block,
            "batch": self._batch,
            "ahead": max(ahead, self._batch) if self.recipe.passes > 1 else ahead,
            "carried": private("carried", self._batch * self._pitch, self._dtype),
            "streaming": int(groups.nbytes >= _STREAMED_BYTES and self.recipe.passes > 1),
            "pitch": self._pitch,
        }
        return Solution([NativeStep(self._kernel(), arguments, self._tasks, self.seconds)])

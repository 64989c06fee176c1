"""Plans a kernel of `simd.rows`, for `Groups` that are short, contiguous rows."""

from collections.abc import Mapping
from functools import cached_property

import attrs

from kernelry.planning import costs
from kernelry.planning.costs import ceil_div, even_block
from kernelry.planning.groups import Groups
from kernelry.planning.schedules import Recipe
from kernelry.solvers import Buffer, Context, Kernel, NativeStep, Solution, shared

_MOST_TERMS = 256  # that are added up in the elements' type
_LANES = 16  # on any target
_ABREAST = 4  # rows, at most
_BATCH_BYTES = 32 << 10  # They should stay in the first cache from pass to pass.
_AHEAD_BYTES = 4 << 10
_TASK_BYTES = 64 << 10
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
        main = next(iter(self.groups.elements.values())).tensor
        return "float64" if main.dtype == "float64" else "float32"

    @property
    def _lanes(self) -> int:
        return costs.cpu_of(self.context).target.computing_in(self._dtype).lanes

    @property
    def _row_bytes(self) -> int:
        return self.groups.folded.size * self.groups.element_bytes

    @property
    def applies(self) -> bool:
        kept, folded = self.groups.kept, self.groups.folded
        return (
            len(kept.loops) <= 1 == len(folded.loops)
            and set(folded.inner.strides.values()) == {1}
            and folded.size <= self._lanes * (_MOST_TERMS if kept.size >= _ABREAST else 16)
        )

    @property
    def _batch(self) -> int:
        fitting = _BATCH_BYTES // self._row_bytes // _ABREAST * _ABREAST
        return min(max(fitting, _ABREAST), self._lanes)

    @cached_property
    def _block(self) -> int:
        """The rows of a task."""
        rows = _TASK_BYTES // self._row_bytes
        if self.columns:
            rows = min(max(rows, _COLUMN_ROWS), _MOST_TERMS)
        return self._batch * even_block(
            ceil_div(self.groups.kept.size, self._batch), rows // self._batch
        )

    @property
    def _tasks(self) -> int:
        return ceil_div(self.groups.kept.size, self._block)

    @property
    def _pitch(self) -> int:
        return _LANES * ceil_div(self.groups.folded.size, _LANES)

    @property
    def column_sums(self) -> Mapping[str, Buffer]:
        """A row from each task, padded to whole vectors."""
        shape = self._tasks, self._pitch
        return {name: shared(name, shape, self._dtype) for name in self.columns}

    @property
    def seconds(self) -> float:
        rows, nbytes = self.groups.kept.size, self.groups.kept.size * self._row_bytes
        cycles = rows * (ceil_div(self.groups.folded.size, self._lanes) + 1) * self.recipe.cycles
        return costs.seconds(cycles, costs.memory_cycles(nbytes, nbytes, self.context)) + 50e-9

    def solution(self) -> Solution:
        groups, steps = self.groups, self.groups.across.strides
        several = groups.kept.size > 1
        elements = tuple((n, 0 if several and not steps[n] else None) for n in groups.elements)
        per_group = tuple(
            (n, 1 if steps[n] == 1 or not several else None) for n in groups.per_group
        )
        options = {"rows": (elements, per_group, self.columns), **self.recipe.options}
        arguments = {
            **groups.elements,
            **groups.per_group,
            **self.column_sums,
            **self.recipe.scalars,
            "across": tuple(steps.values()),
            "rows": groups.kept.size,
            "count": groups.folded.size,
            "block": self._block,
            "batch": self._batch,
            "ahead": max(
                self._batch * (self.recipe.passes > 1), ceil_div(_AHEAD_BYTES, self._row_bytes)
            ),
            "pitch": self._pitch,
        }
        kernel = Kernel(self.recipe.factory, options, self._dtype)
        return Solution([NativeStep(kernel, arguments, self._tasks, self.seconds)])

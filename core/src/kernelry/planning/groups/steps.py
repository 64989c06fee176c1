"""The steps that run a kernel of `simd.groups`, and what they cost."""

from collections.abc import Iterable, Mapping
from functools import cached_property
from typing import Any

import attrs

from kernelry.planning import costs
from kernelry.planning.costs import ceil_div
from kernelry.planning.groups.cuts import LANES, PART_BYTES, Cut
from kernelry.planning.groups.geometry import Groups
from kernelry.planning.nests import Loop, known_stride
from kernelry.problems.dtypes import SUM_DTYPES
from kernelry.solvers import Context, Kernel, NativeStep, Solution, private, shared

_MOST_KEPT = 10  # values that formulas can keep for a group
_MOST_TOTALS = 4  # of one pass
_CORES = 16  # that estimates provide for: the real number must not change the choice
_STREAK_PENALTY = 256  # bytes' worth of waiting whenever consecutive memory ends
_STEP_SECONDS = 50e-9


@attrs.frozen
class Recipe:
    """What planning must know of an operator's formulas."""

    factory: str
    """As "module:function", for a function that is marked with `simd.groups.grouped`."""

    passes: int
    options: Mapping[str, Any] = attrs.field(factory=dict)

    scalars: Mapping[str, float] = attrs.field(factory=dict)
    """Numbers that the formulas read when they run."""

    cycles: float = 4
    """For the arithmetic on one vector, in all passes together."""


@attrs.frozen
class Schedule:
    """A task takes a block of groups through all passes, so that it is fetched once if it fits the
    cache. With `split`, each pass is a step, and a task has only a part of the block's elements."""

    groups: Groups
    recipe: Recipe
    context: Context
    split: bool

    @cached_property
    def cut(self) -> Cut:
        cached = not self.split and self.recipe.passes > 1
        room = costs.cpu_of(self.context).l2_bytes // 2 if cached else None
        return Cut(self.groups, self.split, room)

    @property
    def parts(self) -> int:
        return self.cut.parts

    @property
    def _dtype(self) -> str:
        return SUM_DTYPES[self.groups.main.dtype]

    @cached_property
    def _work_seconds(self) -> float:
        groups, cut, passes, context = self.groups, self.cut, self.recipe.passes, self.context
        lanes = costs.cpu_of(context).target.computing_in(self._dtype).lanes
        vectors = groups.kept.size * groups.folded.size / cut.width * ceil_div(cut.width, lanes)
        held = groups.nbytes if self.split else cut.block * groups.group_bytes
        memory = costs.memory_cycles(groups.nbytes, groups.nbytes, context)
        memory += costs.memory_cycles((passes - 1) * groups.nbytes / 2, held, context)
        if groups.rows.loops and cut.line_blocks > 1:
            memory *= 1 + _STREAK_PENALTY / (cut.block * groups.along.size * groups.main.itemsize)
        steps = 2 * passes + 1 if self.split else 1
        return costs.seconds(vectors * self.recipe.cycles, memory) + steps * _STEP_SECONDS

    @property
    def seconds(self) -> float:
        """The estimate. Long work in few tasks counts for more, as it leaves cores idle."""
        wanted = min(self.groups.nbytes / (4 * PART_BYTES), _CORES)
        return self._work_seconds * max(wanted / (self.cut.blocks * self.parts), 1)

    def _kernel(self) -> Kernel:
        groups = self.groups
        options = {
            "by_rows": self.cut.by_rows,
            "elements": _access(groups.lanes, groups.elements),
            "per_group": _access(groups.across, groups.per_group),
            "slots": (_MOST_KEPT, _MOST_TOTALS),
            "streaming": groups.nbytes >= costs.STREAMED_BYTES,
        }
        return Kernel(self.recipe.factory, {**options, **self.recipe.options}, self._dtype)

    def _workspace(self) -> dict[str, Any]:
        """Arrays side by side, `pitch` words apart: with a place for each group, or each column."""
        cut, pitch = self.cut, _pitch(self.cut.block)
        words = (_MOST_KEPT + _MOST_TOTALS * cut.parts) * pitch
        column_pitch = _pitch(cut.width) if cut.spread * cut.repeats > 1 else 1
        state = shared("groups", cut.blocks * words, "float64")
        return {
            "state": state if self.split else private("groups", words, "float64"),
            "state_step": words if self.split else 0,
            "pitch": pitch,
            "columns": private("columns", (_MOST_KEPT + _MOST_TOTALS) * column_pitch, "float64"),
            "column_pitch": column_pitch,
        }

    def _geometry(self) -> dict[str, Any]:
        groups, cut = self.groups, self.cut
        loops = {"across": groups.across, "down": groups.rows.inner, "lanes": groups.lanes}
        sizes = "block", "line_blocks", "spread", "repeats", "tile_rows", "parts", "span_parts"
        return {
            **{name: tuple(loop.strides.values()) for name, loop in loops.items()},
            **{name: getattr(cut, name) for name in sizes},
            "ahead": tuple(cut.ahead.size * cut.ahead.strides[name] for name in groups.elements),
            "kept_nest": groups.kept.table(),
            "row_nest": groups.rows.table(),
            "group_nest": groups.folded.table(),
            "count": groups.folded.size,
            "line": groups.across.size,
            "rows": groups.rows.size,
            "stretch": groups.rows.inner.size,
            "length": groups.along.size,
            "part_rows": cut.part[0],
            "span": cut.part[1],
        }

    def solution(self) -> Solution:
        groups, kernel = self.groups, self._kernel()
        arguments = {**groups.elements, **groups.per_group, **self.recipe.scalars}
        arguments |= self._workspace() | self._geometry()

        def step(phases: int, parts: int, seconds: float) -> NativeStep:
            """`phases` has a bit for each that runs."""
            own = {"phases": phases, "task_parts": parts}
            return NativeStep(kernel, arguments | own, self.cut.blocks * parts, seconds)

        if not self.split:
            return Solution([step(-1, 1, self._work_seconds)])
        sweep = self.parts, self._work_seconds / self.recipe.passes
        conclusion = 1, groups.kept.size * (8 + self.parts) * costs.CYCLE / 2
        phases = range(2 * self.recipe.passes + 1)
        return Solution(step(1 << at, *(sweep if at % 2 else conclusion)) for at in phases)


def _access(lanes: Loop, names: Iterable[str]) -> tuple[tuple[str, int | None], ...]:
    return tuple((n, known_stride(lanes.strides[n] if lanes.size > 1 else 1)) for n in names)


def _pitch(count: int) -> int:
    """Vectors may overhang, and no two arrays start in the same cache set."""
    return LANES * ceil_div(count, LANES) + 24


def best_schedule(groups: Groups, recipe: Recipe, context: Context) -> Schedule:
    whole, split = (Schedule(groups, recipe, context, split) for split in (False, True))
    return split if split.parts > 1 and split.seconds < whole.seconds else whole

"""Cuts `Groups` into tasks, and makes the steps that run a kernel of `simd.groups` on them."""

import math
from collections.abc import Mapping
from functools import cached_property
from typing import Any

import attrs

from kernelry.planning import costs
from kernelry.planning.costs import ceil_div, even_block
from kernelry.planning.groups import Groups
from kernelry.planning.nests import Loop, known_stride
from kernelry.solvers import Context, Kernel, NativeStep, Solution, private, shared

_MOST_KEPT = 10  # values that formulas can keep for a group
_MOST_TOTALS = 4  # of one pass
_LANES = 16  # Blocks are whole vectors on any target.
_WIDEST = 1024  # groups in a block, whose kept values and totals should stay in the first cache
_TASK_BYTES = 24 << 10
_STREAK_BYTES = 4 << 10  # of consecutive memory, from which on prefetching keeps up
_PART_BYTES = 128 << 10
_PART_ELEMENTS = 128  # of a group, so that its partial totals are small beside them
_MOST_TASKS = 256  # that groups are split for
_CORES = 16  # that estimates provide for: the real number must not change the choice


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

    @property
    def _dtype(self) -> str:
        main = next(iter(self.groups.elements.values())).tensor
        return "float64" if main.dtype == "float64" else "float32"

    @property
    def _itemsize(self) -> int:
        return next(iter(self.groups.elements.values())).tensor.itemsize

    @property
    def _group_bytes(self) -> int:
        return self.groups.folded.size * self.groups.element_bytes

    @cached_property
    def block(self) -> int:
        """The groups that a task takes."""
        groups = self.groups
        streak = ceil_div(_STREAK_BYTES, groups.along.size * self._itemsize)
        wanted = max(_TASK_BYTES // self._group_bytes, streak if groups.rows.loops else 1)
        if not self.split and self.recipe.passes > 1:
            fitting = costs.cpu_of(self.context).l2_bytes // 2 // self._group_bytes
            wanted = min(wanted, max(fitting, streak // 16))
        unit = 1 if groups.by_rows else _LANES
        units = even_block(ceil_div(groups.across.size, unit), min(wanted, _WIDEST) // unit)
        return min(unit * units, groups.across.size)

    @cached_property
    def blocks(self) -> int:
        return self.groups.kept.outer.size * ceil_div(self.groups.across.size, self.block)

    @cached_property
    def repeats(self) -> int:
        """How many rows count as one, where a few groups lie interleaved without gaps."""
        groups, width, down = self.groups, self.block, self.groups.rows.inner
        if groups.by_rows or width < groups.across.size or not down.continues(self._across):
            return 1
        repeats = _LANES // math.gcd(width, _LANES)
        return repeats if width * repeats <= _WIDEST and down.size >= 16 * repeats else 1

    @property
    def _across(self) -> Loop:
        across = self.groups.across
        return Loop(across.size, {name: across.strides[name] for name in self.groups.elements})

    @cached_property
    def part(self) -> tuple[int, int]:
        """The rows that a task takes, and how many elements of each."""
        rows, length = self.groups.rows.size, self.groups.along.size
        if not self.split:
            return rows, length
        elements = max(
            _PART_ELEMENTS,
            _PART_BYTES // (self.block * self.groups.element_bytes),
            ceil_div(rows * length * self.blocks, _MOST_TASKS),
        )
        if elements < length:
            return 1, _LANES * even_block(ceil_div(length, _LANES), elements // _LANES)
        unit = self.repeats
        return unit * even_block(ceil_div(rows, unit), elements // length // unit), length

    @property
    def parts(self) -> int:
        rows, span = self.part
        return ceil_div(self.groups.rows.size, rows) * ceil_div(self.groups.along.size, span)

    @property
    def tile_rows(self) -> int:
        """The rows that are in progress at once. Each is a stream for the prefetcher to follow."""
        if self.groups.by_rows:
            return min(max(1024 // self.groups.along.size, 1), 8)
        return 8 if self.block * self.repeats > 64 else 16

    @cached_property
    def work_seconds(self) -> float:
        """On one core."""
        groups, passes = self.groups, self.recipe.passes
        lanes = costs.cpu_of(self.context).target.computing_in(self._dtype).lanes
        width = groups.along.size if groups.by_rows else self.block * self.repeats
        vectors = groups.kept.size * groups.folded.size / width * ceil_div(width, lanes)
        nbytes = groups.kept.size * self._group_bytes
        held = nbytes if self.split else self.block * self._group_bytes
        again = (passes - 1) * nbytes / 2
        memory = costs.memory_cycles(nbytes, nbytes, self.context)
        memory += costs.memory_cycles(again, held, self.context)
        if groups.rows.loops and self.block < groups.across.size:
            memory *= 1 + 256 / (self.block * groups.along.size * self._itemsize)
        steps = 2 * passes + 1 if self.split else 1
        return costs.seconds(vectors * self.recipe.cycles, memory) + 50e-9 * steps

    @property
    def seconds(self) -> float:
        """The estimate. Long work in few tasks counts for more, as it leaves cores idle."""
        wanted = min(self.groups.kept.size * self._group_bytes / (4 * _PART_BYTES), _CORES)
        return self.work_seconds * max(wanted / (self.blocks * self.parts), 1)

    def _kernel(self) -> Kernel:
        groups = self.groups
        lanes = groups.along if groups.by_rows else groups.across

        def access(loop: Loop, names: Mapping[str, Any]) -> tuple[tuple[str, int | None], ...]:
            return tuple((n, known_stride(loop.strides[n] if loop.size > 1 else 1)) for n in names)

        options = {
            "by_rows": groups.by_rows,
            "elements": access(lanes, groups.elements),
            "per_group": access(groups.across, groups.per_group),
            "slots": (_MOST_KEPT, _MOST_TOTALS),
        }
        return Kernel(self.recipe.factory, {**options, **self.recipe.options}, self._dtype)

    def _arguments(self) -> dict[str, Any]:
        groups, (part_rows, span) = self.groups, self.part
        pitch = _LANES * ceil_div(self.block * self.repeats, _LANES) + 24  # a vector may overhang
        words = (_MOST_KEPT + _MOST_TOTALS * self.parts) * pitch
        state = shared("groups", self.blocks * words, "float64")
        loops = {"across": groups.across, "down": groups.rows.inner, "along": groups.along}
        return {
            **groups.elements,
            **groups.per_group,
            **self.recipe.scalars,
            **{name: tuple(loop.strides.values()) for name, loop in loops.items()},
            "kept_nest": groups.kept.table(),
            "row_nest": groups.rows.table(),
            "state": state if self.split else private("groups", words, "float64"),
            "state_step": words * self.split,
            "pitch": pitch,
            "count": groups.folded.size,
            "line": groups.across.size,
            "line_blocks": ceil_div(groups.across.size, self.block),
            "block": self.block,
            "repeats": self.repeats,
            "rows": groups.rows.size,
            "stretch": groups.rows.inner.size,
            "tile_rows": self.tile_rows,
            "length": groups.along.size,
            "parts": self.parts,
            "part_rows": part_rows,
            "span": span,
            "span_parts": ceil_div(groups.along.size, span),
        }

    def solution(self) -> Solution:
        kernel, arguments = self._kernel(), self._arguments()

        def step(phases: int, parts: int, seconds: float) -> NativeStep:
            own = {"phases": phases, "task_parts": parts}
            return NativeStep(kernel, arguments | own, self.blocks * parts, seconds)

        if not self.split:
            return Solution([step(-1, 1, self.work_seconds)])
        sweep = self.parts, self.work_seconds / self.recipe.passes
        conclusion = 1, self.groups.kept.size * (8 + self.parts) * costs.CYCLE / 2
        phases = range(2 * self.recipe.passes + 1)
        return Solution(step(1 << at, *(sweep if at % 2 else conclusion)) for at in phases)


def best_schedule(groups: Groups, recipe: Recipe, context: Context) -> Schedule:
    whole, split = (Schedule(groups, recipe, context, split) for split in (False, True))
    return split if split.parts > 1 and split.seconds < whole.seconds else whole

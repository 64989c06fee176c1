"""A task's share of the groups: where its elements are, and what is known about its groups."""

import functools
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from kernelry.simd.control import Variable, loop, loop_while
from kernelry.simd.emitter import target
from kernelry.simd.folds import Fold, Formula, Pass, Scope
from kernelry.simd.memory import Pointer, lanes_below
from kernelry.simd.nests import load_along, offsets, store_along
from kernelry.simd.values import Value, minimum, select

Access = tuple[tuple[str, int | None], ...]
"""Operands' names, each with its stride from lane to lane if the kernel is specialised on it."""

Place = dict[str, Pointer]
"""A position in every operand that has a value for each element."""


class Block:
    """Some neighbouring groups, and one part of their elements. `planning.schedules` cuts both."""

    def __init__(
        self, a: Any, task: Value, elements: Access, per_group: Access, slots: tuple[int, int]
    ) -> None:
        self._most_kept, self._most_totals = slots
        self.a, self._elements, self._per_group = a, dict(elements), dict(per_group)
        number, part = divmod(task, a.task_parts)
        line, place = divmod(number, a.line_blocks)
        self.size = minimum(a.line - place * a.block, a.block)
        self._row_part, self.span_part = divmod(part, a.span_parts)

        names = [*self._elements, *self._per_group]
        found = offsets(a.kept_nest, len(names), line * a.line + place * a.block)
        self._origin = {name: getattr(a, name) + at for name, at in zip(names, found)}
        self._state = a.state + number * a.state_step
        self._partials = self._state + self._most_kept * a.pitch
        self._own_partials = self._partials + part * self._most_totals * a.pitch
        self._kept: dict[str, tuple[int, str]] = {}  # each one's slot and type

    def stride(self, name: str, axis: str) -> Value:
        """From one group to the next ("across"), row ("down"), or element of a row ("along")."""
        return getattr(self.a, axis)[list(self._origin).index(name)]

    def _lane_stride(self, name: str, axis: str) -> Value | int:
        known = (self._elements | self._per_group)[name]
        return self.stride(name, axis) if known is None else known

    def moved(self, place: Place, axis: str, steps: Value | int) -> Place:
        return {name: at + steps * self.stride(name, axis) for name, at in place.items()}

    def moved_lanes(self, place: Place, axis: str, steps: Value | int) -> Place:
        """Like `moved`, on the axis that vectors lie along."""
        return {name: at + steps * self._lane_stride(name, axis) for name, at in place.items()}

    def stretches(self) -> Iterator[tuple[Place, Value]]:
        """The part's rows, as runs of evenly spaced ones: where each starts and how many it has."""
        a, row = self.a, Variable(self._row_part * self.a.part_rows)
        stop = minimum(row.value + a.part_rows, a.rows)
        for _ in loop_while(lambda: row.value < stop):
            found = offsets(a.row_nest, len(self._elements), row.value)
            rows = minimum(stop - row.value, a.stretch - row.value % a.stretch)
            yield {name: self._origin[name] + at for name, at in zip(self._elements, found)}, rows
            row.value += rows

    def kept(self) -> dict[str, Pointer]:
        return {
            name: (self._state + slot * self.a.pitch).view(dtype)
            for name, (slot, dtype) in self._kept.items()
        }

    def _totals(self, stage: Pass, partials: Pointer) -> dict[str, Pointer]:
        if len(stage.totals) > self._most_totals:
            raise ValueError(f"a pass has too many totals: {', '.join(stage.totals)}")
        return {
            name: (partials + slot * self.a.pitch).view(fold.total_dtype)
            for slot, (name, fold) in enumerate(stage.totals.items())
        }

    def fresh_totals(self, stage: Pass) -> dict[str, Pointer]:
        """This part's, with nothing in them yet."""
        totals = self._totals(stage, self._own_partials)
        for at in loop(0, self.size * self.a.repeats, target().lanes):
            for name, fold in stage.totals.items():
                (totals[name] + at).store(fold.nothing(fold.total_dtype))
        return totals

    def visit(
        self,
        stage: Pass,
        places: Sequence[Place],
        axis: str,
        count: Value | None,
        kept: Mapping[str, Value],
        sums: Mapping[str, Variable],
    ) -> None:
        """Apply the pass to a vector along that axis at each place, or to `count` lanes of it."""
        terms: dict[str, list[Value]] = {name: [] for name in sums}
        for place in places:
            strides = {name: self._lane_stride(name, axis) for name in place}
            readers = {n: _loader(at, strides[n], count) for n, at in place.items()}
            for name, value in stage.each(Scope(self.a, readers | _given(kept))).items():
                if name in terms:
                    terms[name].append(value)
                else:
                    store_along(place[name], strides[name], value, count)
        for name, fold in stage.totals.items():
            before = sums[name].value
            after = fold.combine(before, fold.combine_all(terms[name]))
            sums[name].value = after if count is None else select(lanes_below(count), after, before)

    def conclude(self, formula: Formula, stage: Pass | None = None) -> None:
        """Apply a formula to every group, and to the totals of the pass before it, if any."""
        a, known = self.a, set(self._kept)
        for at in loop(0, self.size, target().lanes):
            count = self.size - at
            strides = {name: self.stride(name, "across") for name in self._elements}
            own = {name: self._lane_stride(name, "across") for name in self._per_group}
            readers = {
                name: _loader(self._origin[name] + at * stride, stride, count)
                for name, stride in (strides | own).items()
            }
            readers |= {name: _loader(slot + at, 1, None) for name, slot in self.kept().items()}
            readers |= _given(self._combined(stage, at) if stage else {})
            for name, value in formula(Scope(a, readers)).items():
                if name in own:
                    store_along(self._origin[name] + at * own[name], own[name], value, count)
                else:
                    (self._new_slot(name, value.dtype) + at).store(value)
        for at in loop(self.size, self.size * a.repeats):
            for name, slot in self.kept().items():
                if name not in known:
                    slot[at] = slot[at - self.size]

    def _new_slot(self, name: str, dtype: str) -> Pointer:
        if name in self._kept or len(self._kept) == self._most_kept:
            raise ValueError(f"cannot keep {name} beside {', '.join(self._kept)}")
        self._kept[name] = len(self._kept), dtype
        return self.kept()[name]

    def _combined(self, stage: Pass, at: Value) -> dict[str, Value]:
        """The totals of all parts, always in the same order."""
        a, folds = self.a, stage.totals
        sums = {name: Variable(fold.nothing(fold.total_dtype)) for name, fold in folds.items()}
        for part in loop(a.parts):
            totals = self._totals(stage, self._partials + part * self._most_totals * a.pitch)
            for repeat in loop(at, self.size * a.repeats, self.size):
                for name, fold in folds.items():
                    partial = (totals[name] + repeat).load(lanes=target().lanes)
                    sums[name].value = fold.combine(sums[name].value, partial)
        return {name: total.value for name, total in sums.items()}


def running(totals: Mapping[str, Fold]) -> dict[str, Variable]:
    """Registers for a short run of terms."""
    return {name: Variable(fold.nothing(fold.term_dtype)) for name, fold in totals.items()}


def unrolling(stage: Pass) -> int:
    """How many vectors to visit at a time, so that no fold waits for its own last result."""
    if not stage.totals:
        return 1
    return 2 if any(fold.wide_terms for fold in stage.totals.values()) else 4


def _loader(source: Pointer, stride: Value | int, count: Value | None) -> Any:
    return functools.cache(lambda: load_along(source, stride, count))


def _given(values: Mapping[str, Value]) -> dict[str, Any]:
    return {name: functools.partial(values.get, name) for name in values}

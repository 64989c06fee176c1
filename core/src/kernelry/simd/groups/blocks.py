"""A task's share of the groups: where its elements are, and what is known about its groups."""

import functools
from collections.abc import Callable, Iterator, Mapping
from typing import Any

from kernelry.simd.control import Variable, loop, loop_while
from kernelry.simd.emitter import target
from kernelry.simd.groups.folds import Formula, Pass, Scope
from kernelry.simd.groups.revisions import Neighbours
from kernelry.simd.memory import Pointer
from kernelry.simd.nests import load_along, offsets, store_along
from kernelry.simd.values import Value, minimum

Access = tuple[tuple[str, int | None], ...]
"""Operands' names, each with its stride from lane to lane if the kernel is specialised on it."""

Place = dict[str, Pointer]
"""A position in each of several arrays."""

Steps = Mapping[str, Value | int]
Readers = dict[str, Callable[[], Value]]

_AHEAD = 256  # groups


def moved(place: Place, steps: Steps, count: Value | int) -> Place:
    return {name: at + count * steps[name] for name, at in place.items()}


def vectors_at(place: Place, offset: Value | int, lanes: int) -> Readers:
    return {name: functools.partial((at + offset).load, lanes=lanes) for name, at in place.items()}


class Block:
    """Some neighbouring groups, and one part of their elements. `planning.groups` cuts both.

    Its state is arrays with a place for each group: the kept values, then each part's totals.
    """

    def __init__(
        self, a: Any, task: Value, elements: Access, per_group: Access, slots: tuple[int, int]
    ) -> None:
        self.a, self._elements, self._per_group = a, dict(elements), dict(per_group)
        self._most_kept, self._most_totals = slots
        number, self._part = divmod(task, a.task_parts)
        line, place = divmod(number, a.line_blocks)
        self.size = minimum(a.line - place * a.block, a.block)
        self._row_part, self.span_part = divmod(self._part, a.span_parts)

        names = [*self._elements, *self._per_group]
        found = offsets(a.kept_nest, len(names), line * a.line + place * a.block)
        self._origin = {name: getattr(a, name) + at for name, at in zip(names, found)}
        self.first_elements = {name: self._origin[name] for name in self._elements}
        self._state = a.state + number * a.state_step
        self._kept: dict[str, str] = {}  # the types, in the order of the slots

    def steps(self, argument: str) -> dict[str, Value]:
        """Those "across" to the next group, "down" to the next row, or "ahead" to what is next."""
        return dict(zip(self._origin, getattr(self.a, argument)))

    def lane_steps(self) -> Steps:
        return _known_or(self._elements, self.steps("lanes"))

    def stretches(self) -> Iterator[tuple[Place, Value]]:
        """The part's rows, as runs of evenly spaced ones: where each starts and how many it has."""
        a, row = self.a, Variable(self._row_part * self.a.part_rows)
        stop = minimum(row.value + a.part_rows, a.rows)
        for _ in loop_while(lambda: row.value < stop):
            found = offsets(a.row_nest, len(self._elements), row.value)
            rows = minimum(stop - row.value, a.stretch - row.value % a.stretch)
            yield moved(self.first_elements, dict(zip(self._elements, found)), 1), rows
            row.value += rows

    def _slots(self, first: Value | int, dtypes: Mapping[str, str], most: int) -> Place:
        if len(dtypes) > most:
            raise ValueError(f"there is room for {most} values, but not for {', '.join(dtypes)}")
        return {
            name: (self._state + slot * self.a.pitch + first * self.a.pitch).view(dtype)
            for slot, (name, dtype) in enumerate(dtypes.items())
        }

    def kept(self) -> Place:
        return self._slots(0, self._kept, self._most_kept)

    def totals(self, stage: Pass, part: Value | None = None) -> Place:
        """By default those of the task's own part."""
        first = self._most_kept + (self._part if part is None else part) * self._most_totals
        dtypes = {name: fold.total_dtype for name, fold in stage.totals.items()}
        return self._slots(first, dtypes, self._most_totals)

    def conclude(self, formula: Formula, stage: Pass | None = None) -> None:
        """Apply a formula to every group, and to the totals of the pass before it, if any."""
        lanes, across = target().lanes, self.steps("across")
        steps = {**across, **_known_or(self._per_group, across)}
        for at in loop(0, self.size, lanes):
            count, place = self.size - at, moved(self._origin, steps, at)
            readers: Readers = {
                name: functools.partial(load_along, place[name], steps[name], count)
                for name in place
            }
            readers |= vectors_at(self.kept(), at, lanes)
            main = next(iter(self._elements))
            neighbours = Neighbours(place[main], steps[main], count, self.a, len(self._elements))
            scope = Scope(self.a, readers, self._combined(stage, at) if stage else {}, neighbours)
            results = formula(scope)
            for name in self._per_group:  # The hardware does not run ahead of masked accesses.
                if name in results or name in scope.names_read:
                    (place[name] + _AHEAD * steps[name]).prefetch()
            for name, value in results.items():
                if name in self._per_group:
                    store_along(place[name], steps[name], value, count)
                elif name in self._kept:
                    raise ValueError(f"{name} is kept already")
                else:
                    self._kept[name] = value.dtype
                    (self.kept()[name] + at).store(value)

    def _combined(self, stage: Pass, at: Value) -> dict[str, Value]:
        """The totals of all parts, always in the same order."""
        sums = {name: Variable(f.nothing(f.total_dtype)) for name, f in stage.totals.items()}
        for part in loop(self.a.parts):
            for name, load in vectors_at(self.totals(stage, part), at, target().lanes).items():
                sums[name].value = stage.totals[name].combine(sums[name].value, load())
        return {name: total.value for name, total in sums.items()}


def _known_or(known: Mapping[str, int | None], steps: Mapping[str, Value]) -> Steps:
    return {name: steps[name] if stride is None else stride for name, stride in known.items()}

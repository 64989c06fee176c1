"""Takes a batch of short rows through a pass, one tile of them at a time."""

import functools
from collections.abc import Callable, Mapping
from typing import Any

import attrs

from kernelry.simd.control import Variable, branch, loop
from kernelry.simd.emitter import target
from kernelry.simd.groups.blocks import Access
from kernelry.simd.groups.folds import SUM, Fold, Formula, Pass, Scope
from kernelry.simd.groups.layouts import folded, tile_of, tile_registers
from kernelry.simd.groups.revisions import Neighbours
from kernelry.simd.memory import Mask, Pointer, stack
from kernelry.simd.nests import join, load_along, store_along
from kernelry.simd.values import Value, select


@attrs.frozen
class Walk:
    """What the loops are specialised on. Strides are those from row to row."""

    elements: Access
    per_group: Access
    columns: tuple[str, ...]

    width: int
    """The lanes that a row has."""

    most_rows: int
    """In a batch."""


class Batch:
    """Rows that go through all passes together: whole tiles, or a part of one."""

    def __init__(
        self,
        a: Any,
        walk: Walk,
        line: Mapping[str, Pointer],
        first: Value,
        size: Value,
        columns: Mapping[str, Pointer],
    ) -> None:
        self._a, self._walk, self._size, self._columns = a, walk, size, columns
        known, width = dict(walk.elements + walk.per_group), walk.width
        self._steps: dict[str, Any] = {
            n: s if known[n] is None else known[n] for n, s in zip(known, a.across)
        }
        self._origin = {name: line[name] + first * step for name, step in self._steps.items()}
        self._along = {n: s if width == 1 else 1 for n, s in zip(known, a.along)}
        self._shared = [name for name, step in walk.elements if step == 0]
        self._own = [name for name, step in walk.elements if step != 0]
        self._inputs: list[str] = []  # those of them that a pass has read
        self._tile, self._registers = tile_of(a.count, size, width), tile_registers(width)
        self._share = max(width // self._registers, 1)  # lanes of a row in a tile's folded totals
        self._kept: dict[str, Pointer] = {}

    def conclude(
        self, formula: Formula, folds: Mapping[str, Fold], totals: Mapping[str, Pointer]
    ) -> None:
        lanes = target().lanes
        for top in loop(0, self._size, lanes):
            places = {name: at + top * self._steps[name] for name, at in self._origin.items()}
            left = self._size - top
            readers: dict[str, Callable[[], Value]] = {
                name: functools.partial(load_along, at, self._steps[name], left)
                for name, at in places.items()
            }
            values = {name: (at + top).load(lanes=lanes) for name, at in self._kept.items()}
            for name, fold in folds.items():
                parts = (totals[name] + top * self._share).load(lanes=lanes * self._share)
                values[name] = folded(fold, parts, lanes).to(fold.total_dtype)
            main, operands = self._walk.elements[0][0], len(self._walk.elements)
            neighbours = Neighbours(places[main], self._steps[main], left, self._a, operands)
            for name, value in formula(Scope(self._a, readers, values, neighbours)).items():
                if name in dict(self._walk.per_group):
                    store_along(places[name], self._steps[name], value, left)
                else:
                    self._kept[name] = stack(self._walk.most_rows, value.dtype)
                    (self._kept[name] + top).store(value)

    def sweep(self, stage: Pass, fetch: bool) -> dict[str, Pointer]:
        """Returns the pass's totals, still a few lanes for each row."""
        folds, tile = stage.totals, self._tile
        totals = {
            n: stack(self._walk.most_rows * self._share, f.term_dtype) for n, f in folds.items()
        }
        for top in loop(0, self._size, tile.rows):
            kept = {name: tile.spread(at + top) for name, at in self._kept.items()}
            sums = {
                name: Variable(join([fold.nothing(fold.term_dtype)] * self._registers))
                for name, fold in folds.items()
            }
            for at, mask in tile.stops():
                for name, terms in self._visit(stage, kept, top, at, mask).items():
                    after = folds[name].combine(before := sums[name].value, terms)
                    if mask is not None:
                        after = select(join([mask] * self._registers), after, before)
                    sums[name].value = after
                for name in self._inputs if fetch else ():
                    self._prefetch(name, top + self._a.ahead, at)
            for name, fold in folds.items():
                parts = folded(fold, sums[name].value, tile.rows * self._share)
                (totals[name] + top * self._share).store(parts)
        return totals

    def _place(self, name: str, top: Value, at: Value | int) -> Pointer:
        return self._origin[name] + top * self._steps[name] + at * self._along[name]

    def _prefetch(self, name: str, top: Value, at: Value | int) -> None:
        """A tile, in the order of its addresses."""
        start = self._place(name, top, at * (self._tile.rows if self._tile.width > 1 else 1))
        for offset in range(0, self._registers * target().lanes, start.line):
            (start + offset).prefetch()

    def _visit(
        self, stage: Pass, kept: Mapping[str, Value], top: Value, at: Value | int, mask: Mask
    ) -> dict[str, Value]:
        """Apply the pass to the tile at one place along the rows. Returns the terms to fold."""
        tile, carried = self._tile, self._a.carried + top * self._a.pitch + at * self._tile.rows

        def read(name: str) -> Value:
            if name == "carried":
                return carried.load(lanes=tile.rows * tile.width)
            if name in self._shared:
                return tile.load_shared(self._place(name, top, at), mask)
            self._inputs += [name] * (name not in self._inputs)
            return tile.load(self._place(name, top, at), self._steps[name], mask)

        readers = {n: functools.partial(read, n) for n in ("carried", *self._shared, *self._own)}
        results = dict(stage.each(Scope(self._a, readers, kept)))
        terms = {name: results.pop(name) for name in stage.totals}
        for name, wide in results.items():
            if name in self._columns:
                total = self._columns[name] + at
                total.store(total.load() + SUM.combine_all(tile.real_rows(wide)))
            elif name == "carried":
                carried.store(wide)
            else:
                self._store(name, wide, top, at, mask)
        return terms

    def _store(self, name: str, wide: Value, top: Value, at: Value | int, mask: Mask) -> None:
        place, step, streams = self._place(name, top, at), self._steps[name], self._a.streaming != 0
        for other in self._inputs:  # In place, the lines are in the cache already.
            streams &= getattr(self._a, other).address != getattr(self._a, name).address
        for streamed in branch(mask is None and streams & self._tile.can_stream(place, step)):
            if streamed:
                self._tile.stream(place, step, wide)
            else:
                self._tile.store(place, step, wide, mask)

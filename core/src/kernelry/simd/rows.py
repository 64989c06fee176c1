"""The loops of `simd.folds` for groups that are short, contiguous rows. See `planning.rows`.

Such a row ends while its first operations still wait for each other. So a few rows run side by
side, and their totals are concluded together, with a row in each lane.

Two more things can become of a result of `Pass.each`. If it is among the `columns`, it is summed
over the rows. If it is named "carried", later passes can read it back.
"""

import functools
from collections.abc import Callable, Mapping
from typing import Any

import attrs

from kernelry.runtime.target import Target
from kernelry.simd.control import Variable, branch, loop, loop_while, when
from kernelry.simd.emitter import target
from kernelry.simd.folds import SUM, Fold, Formula, Formulas, Pass, Scope
from kernelry.simd.group_blocks import Access
from kernelry.simd.groups import grouped
from kernelry.simd.memory import Mask, Pointer, finish_streaming, stack, zeros
from kernelry.simd.nests import join, load_along, store_along
from kernelry.simd.row_tiles import folded, tile_of, tile_registers, tile_rows
from kernelry.simd.staging import KernelFunction, staged
from kernelry.simd.values import Value, minimum, select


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
        self, a: Any, walk: Walk, first: Value, size: Value, columns: Mapping[str, Pointer]
    ) -> None:
        self._a, self._walk, self._size, self._columns = a, walk, size, columns
        known, width = dict(walk.elements + walk.per_group), walk.width
        self._steps = {n: s if known[n] is None else known[n] for n, s in zip(known, a.across)}
        self._origin = {name: getattr(a, name) + first * step for name, step in self._steps.items()}
        self._shared = [name for name, step in walk.elements if step == 0]
        self._own = [name for name, step in walk.elements if step != 0]
        self._inputs: list[str] = []  # those of them that a pass has read
        self._tile, self._registers = tile_of(a.count, size, width), tile_registers(width)
        self._share = width // self._registers  # lanes of a row in a tile's folded totals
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
                values[name] = folded(fold, parts).to(fold.total_dtype)
            for name, value in formula(Scope(self._a, readers, values)).items():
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
                    self._prefetch(name, top, at)
            for name, fold in folds.items():
                (totals[name] + top * self._share).store(folded(fold, sums[name].value))
        return totals

    def _place(self, name: str, top: Value, at: Value | int) -> Pointer:
        return self._origin[name] + top * self._steps[name] + at

    def _prefetch(self, name: str, top: Value, at: Value | int) -> None:
        """A later tile, in the order of its addresses."""
        start = self._place(name, top + self._a.ahead, at * self._tile.rows)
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
                return tile.load_shared(self._origin[name] + at, mask)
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
                for streamed in branch(mask is None and self._streams(name)):
                    tile.store(self._place(name, top, at), self._steps[name], wide, mask, streamed)
                    if not streamed:
                        self._prefetch(name, top, at)
        return terms

    def _streams(self, name: str) -> Value:
        """Whether an output bypasses the caches. Its rows must start lines that were not read."""
        first = getattr(self._a, name)
        streams = (self._a.streaming != 0) & (
            (first.address | self._steps[name] * first.itemsize) & 63 == 0
        )
        for other in self._inputs:
            streams &= getattr(self._a, other).address != first.address
        return streams


def rows_kernel(formulas: Formulas, walk: Walk) -> KernelFunction:
    fetching = formulas.passes[:2][-1]  # The first pass is busy with memory, unless it is alone.

    @staged
    def run_rows(a: Any, task: Value) -> None:
        lanes, rows = target().lanes, tile_rows(walk.width)
        first, stop = Variable(task * a.block), minimum((task + 1) * a.block, a.rows)
        columns = {n: getattr(a, n) + task * a.pitch * (lanes // walk.width) for n in walk.columns}
        for total in columns.values():
            for at in loop(0, a.count, lanes):
                (total + at).store(zeros())
        for _ in loop_while(lambda: first.value < stop):
            size = minimum(stop - first.value, a.batch)
            size = select(size < rows, size, size & -rows)
            batch = Batch(a, walk, first.value, size, columns)
            batch.conclude(formulas.start, {}, {})
            for stage in formulas.passes:
                batch.conclude(stage.then, stage.totals, batch.sweep(stage, stage is fetching))
            first.value += size
        with when(a.streaming != 0):
            finish_streaming()

    return lambda a, task, thread: run_rows(a, task)


def grouped_or_rows(write: Callable[..., Formulas]) -> Callable[..., KernelFunction]:
    """Like `simd.groups.grouped`, for a factory that also serves `planning.rows`."""

    @functools.wraps(write)
    def factory(target: Target, rows: tuple[Any, ...] = (), **options: Any) -> KernelFunction:
        if rows:
            return rows_kernel(write(**options), Walk(*rows))
        return grouped(write)(target, **options)

    return factory

"""The loops of `simd.folds` for groups that are short, contiguous rows. See `planning.rows`.

Such rows end before one operation has waited for another. So a few run side by side, as one wide
vector, and the totals of as many rows as a vector has lanes are concluded at once.
"""

import functools
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from kernelry.runtime.target import Target
from kernelry.simd.control import Variable, loop, when
from kernelry.simd.emitter import target
from kernelry.simd.folds import SUM, Fold, Formula, Formulas, Pass, Scope
from kernelry.simd.group_blocks import Access
from kernelry.simd.groups import grouped
from kernelry.simd.memory import Mask, Pointer, lanes_below, stack, zeros
from kernelry.simd.nests import load_along, store_along
from kernelry.simd.staging import KernelFunction, staged
from kernelry.simd.values import Value, minimum, select, splat


def _joined(vectors: Sequence[Value]) -> Value:
    if not (half := len(vectors) // 2):
        return vectors[0]
    low, high = _joined(vectors[:half]), _joined(vectors[half:])
    return low.shuffle(range(2 * low.ir.type.count), high)


def _parted(wide: Value) -> list[Value]:
    lanes = target().lanes
    return [wide.shuffle(range(at, at + lanes)) for at in range(0, wide.ir.type.count, lanes)]


def _folded(fold: Fold, wide: Value) -> Value:
    """One vector, whose every lane combines a run of neighbouring lanes of the wide one."""
    while (count := wide.ir.type.count) > target().lanes:
        wide = fold.combine(*(wide.shuffle(range(first, count, 2)) for first in (0, 1)))
    return wide


class Batch:
    """Rows that go through all passes together: at most one for each lane."""

    def __init__(self, a: Any, first: Value, size: Value, elements: Access, per_group: Access):
        self._a, self._size, self._per_group = a, size, dict(per_group)
        known = dict(elements + per_group)
        self._steps = {n: s if known[n] is None else known[n] for n, s in zip(known, a.across)}
        self._origin = {name: getattr(a, name) + first * step for name, step in self._steps.items()}
        self._shared = [name for name, step in elements if step == 0]
        self._own = [name for name, step in elements if step != 0]
        self._abreast = min(target().registers // 8, target().lanes)
        self._kept: dict[str, Pointer] = {}

    def conclude(self, formula: Formula, totals: Mapping[str, Value]) -> None:
        readers: dict[str, Callable[[], Value]] = {
            name: functools.cache(functools.partial(load_along, at, self._steps[name], self._size))
            for name, at in self._origin.items()
        }
        readers |= {
            n: functools.partial(at.load, None, target().lanes) for n, at in self._kept.items()
        }
        readers |= {name: functools.partial(totals.__getitem__, name) for name in totals}
        for name, value in formula(Scope(self._a, readers)).items():
            if name in self._per_group:
                store_along(self._origin[name], self._steps[name], value, self._size)
            else:
                self._kept[name] = stack(target().lanes, value.dtype)
                self._kept[name].store(value)

    def sweep(self, stage: Pass, columns: Mapping[str, Pointer], fetch: bool) -> dict[str, Value]:
        """The pass's totals, with a row in each lane. With `fetch`, later rows are prefetched."""
        a, lanes, abreast = self._a, target().lanes, self._abreast
        whole = a.count & -lanes
        spare = {n: stack(lanes * lanes // abreast, f.term_dtype) for n, f in stage.totals.items()}
        for top in loop(0, self._size, abreast):
            # Beyond the last row it is repeated. That is right in place too: all loads come first.
            rows = [minimum(top + at, self._size - 1) for at in range(abreast)]
            starts = {n: [self._origin[n] + r * self._steps[n] for r in rows] for n in self._own}
            kept = {n: _joined([splat(at[r], lanes) for r in rows]) for n, at in self._kept.items()}
            sums = {
                name: Variable(_joined([fold.nothing(fold.term_dtype)] * abreast))
                for name, fold in stage.totals.items()
            }

            def visit(at: Value, mask: Mask) -> None:
                for name, wide in self._apply(stage.each, starts, kept, at, mask).items():
                    if name in sums:
                        after = stage.totals[name].combine(before := sums[name].value, wide)
                        inside = mask is None or _joined([mask] * abreast)
                        sums[name].value = (
                            after if inside is True else select(inside, after, before)
                        )
                    elif name in columns:
                        self._add_columns(columns[name] + at, wide, top)
                    else:
                        for start, vector in zip(starts[name], _parted(wide)):
                            (start + at).store(vector, mask)
                if fetch:
                    for name in self._own:
                        for row in range(abreast):
                            (
                                self._origin[name]
                                + (top + a.ahead) * self._steps[name]
                                + at * abreast
                                + row * lanes
                            ).prefetch()

            for at in loop(0, whole, lanes):
                visit(at, None)
            with when(whole < a.count):
                visit(whole, lanes_below(a.count - whole))
            for name, fold in stage.totals.items():
                (spare[name] + top * (lanes // abreast)).store(_folded(fold, sums[name].value))
        return {
            name: _folded(fold, spare[name].load(lanes=lanes * lanes // abreast)).to(
                fold.total_dtype
            )
            for name, fold in stage.totals.items()
        }

    def _apply(
        self, each: Formula, starts: Any, kept: Any, at: Value, mask: Mask
    ) -> Mapping[str, Value]:
        @functools.cache
        def read(name: str) -> Value:
            if name in kept:
                return kept[name]
            if name in self._shared:
                return _joined(
                    [(self._origin[name] + at).load(mask, target().lanes)] * self._abreast
                )
            return _joined([(start + at).load(mask, target().lanes) for start in starts[name]])

        return each(
            Scope(self._a, {n: functools.partial(read, n) for n in (*starts, *self._shared, *kept)})
        )

    def _add_columns(self, total: Pointer, wide: Value, top: Value) -> None:
        first, *others = _parted(wide)
        terms = [
            select(splat(self._size - top > row, target().lanes), term, 0)
            for row, term in enumerate(others, 1)
        ]
        total.store(total.load() + SUM.combine_all([first, *terms]))


def rows_kernel(
    formulas: Formulas, elements: Access, per_group: Access, columns: tuple[str, ...]
) -> KernelFunction:
    @staged
    def run_rows(a: Any, task: Value) -> None:
        stop = minimum((task + 1) * a.block, a.rows)
        sums = {name: getattr(a, name) + task * a.pitch for name in columns}
        for total in sums.values():
            for at in loop(0, a.count, target().lanes):
                (total + at).store(zeros())
        for first in loop(task * a.block, stop, a.batch):
            batch = Batch(a, first, minimum(stop - first, a.batch), elements, per_group)
            batch.conclude(formulas.start, {})
            for stage in formulas.passes:
                fetch = stage is formulas.passes[:2][-1]
                batch.conclude(stage.then, batch.sweep(stage, sums, fetch))

    return lambda a, task, thread: run_rows(a, task)


def grouped_or_rows(write: Callable[..., Formulas]) -> Callable[..., KernelFunction]:
    """Like `simd.groups.grouped`, for a factory that also serves `planning.rows`."""

    @functools.wraps(write)
    def factory(target: Target, rows: tuple[Any, ...] = (), **options: Any) -> KernelFunction:
        return rows_kernel(write(**options), *rows) if rows else grouped(write)(target, **options)

    return factory

"""Staged code for a task's lines: each is the weighted sum of some lines of the source."""

from collections.abc import Callable, Iterable, Iterator
from typing import Any

from kernelry.simd import Pointer, Value, Variable, branch, constant, fma, loop, minimum
from kernelry.simd.emitter import target
from kernelry.simd.nests import load_along, walk
from kernelry_resampling.axes import Axis
from kernelry_resampling.taps import Style, Table, Tap

_VECTORS = 4  # that share the loops over a gradient's taps

Levels = list[Iterable[Tap]]
"""Sums within sums, from the outermost on."""

Store = Callable[[Value, Value, Value | None], None]
"""Takes a place in the line, a vector, and its number of lanes unless that is all."""


class Tile:
    """A task's share of the target. Its piece of the line has `length` elements from `start` on."""

    def __init__(self, a: Any, style: Style, task: Value) -> None:
        self._a, self._style, self._rest = a, style, task
        self.start, self.length = self._take(*a.line)
        self._tables = list[Table]()
        for at in reversed(range(style.rank)):
            words, runs, weights = (getattr(a, f"{n}{at}") for n in ("axis", "runs", "weights"))
            axis = Axis(*words[:-1])
            block = self._take(axis.targets, axis.block)
            self._tables.insert(0, Table(words, runs, weights, style, *block))
        self._plane, self._planes = self._take(*a.planes)
        self.source_stride = 1 if style.dense_source else a.source_stride
        self.target_stride = 1 if style.dense_target else a.target_stride

    def _take(self, size: Value, block: Value) -> tuple[Value, Value]:
        """The start and the length of this task's block of the next axis."""
        self._rest, at = divmod(self._rest, (size + block - 1) // block)
        return at * block, minimum(block, size - at * block)

    @property
    def line_count(self) -> Value:
        count = self._planes
        for table in self._tables:
            count *= table.count
        return count

    def lines(self) -> Iterator[tuple[Pointer, Pointer, Levels]]:
        """For each, where its piece goes, the source's plane, and the taps within that."""
        a = self._a
        for target_at, source_at in walk(a.nest, 2, self._plane, self._plane + self._planes):
            for offset, levels in self._visit(self._tables):
                piece = a.target + target_at + self.start * self.target_stride
                yield piece + offset, a.source + source_at, levels

    def _visit(self, tables: list[Table]) -> Iterator[tuple[Value | int, Levels]]:
        if not tables:
            yield 0, []
            return
        table = tables[-1]
        for offset, outer in self._visit(tables[:-1]):
            for at in loop(table.count):
                taps = table.taps(at)
                levels = [*outer, taps]
                if outer and not self._style.backward:  # One short sum is quicker than levels.
                    levels = [[(i + j, v * w) for i, v in outer[0] for j, w in taps]]
                yield offset + (table.start + at) * table.axis.target_stride, levels

    def blend(self, source: Pointer, levels: Levels, length: Value, store: Store) -> None:
        """Sum `length` elements of the lines that the taps name, counted from `source`."""
        lanes = self._style.lanes

        def sum_vectors(at: Value, vectors: int, count: Value | None) -> None:
            sums = self._sums(source + at * self.source_stride, levels, vectors, count)
            for number, vector in enumerate(sums):
                store(at + number * lanes, vector, count)

        for short in branch(length < lanes):
            if short:
                sum_vectors(constant(0), 1, length)
                continue
            done: Value | int = 0
            if self._style.backward and levels:
                done = length & -(_VECTORS * lanes)
                for at in loop(0, done, _VECTORS * lanes):
                    sum_vectors(at, _VECTORS, None)
            for at in loop(done, length, lanes):  # The last one overlaps, and so needs no mask.
                sum_vectors(minimum(at, length - lanes), 1, None)

    def _sums(
        self, source: Pointer, levels: Levels, vectors: int, count: Value | None
    ) -> list[Value]:
        style, stride = self._style, self.source_stride
        if not levels:
            starts = (source + at * style.lanes * stride for at in range(vectors))
            loaded = [load_along(start, stride, count, style.lanes) for start in starts]
            return loaded if style.copies else [vector.to(target().dtype) for vector in loaded]
        taps, *inner = levels
        if style.copies:
            ((offset, _),) = taps
            return self._sums(source + offset, inner, vectors, count)
        totals = [Variable(nothing(style)) for _ in range(vectors)]
        for offset, weight in taps:
            for total, term in zip(totals, self._sums(source + offset, inner, vectors, count)):
                total.value = fma(term, weight, total.value)
        return [total.value for total in totals]


def nothing(style: Style) -> Value:
    """The start of a sum. Adding to minus zero takes no instruction, but it must not be stored."""
    return constant(0.0 if style.backward else -0.0, target().dtype, style.lanes)

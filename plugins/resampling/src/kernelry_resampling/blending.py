"""Staged code for a task's lines: each is the weighted sum of some lines of the source."""

from collections.abc import Iterable, Iterator
from typing import Any, Self

import attrs

from kernelry.simd import Pointer, Value, Variable, branch, constant, fma, loop, minimum
from kernelry.simd.nests import load_along, store_along, walk
from kernelry_resampling.axes import Axis
from kernelry_resampling.taps import Style, Table, Tap

_TOGETHER = 4, 2  # vectors that share the loops over a gradient's taps
_LINES_AHEAD = 32  # The hardware loses track of so many short streams.

Levels = list[Iterable[Tap]]
"""Sums within sums, from the outermost on."""


@attrs.frozen
class Line:
    """Elements that are `stride` apart. Adding a number skips so many."""

    start: Pointer
    stride: Value | int

    spare: bool = False
    """Whether it is workspace, and has room for a whole vector anywhere."""

    def __add__(self, elements: Value | int) -> Self:
        return attrs.evolve(self, start=self.start + elements * self.stride)

    def _prefetch(self) -> None:
        if isinstance(self.stride, int) and not self.spare:
            (self.start + _LINES_AHEAD * self.start.line).prefetch()

    def load(self, count: Value | None) -> Value:
        self._prefetch()
        return load_along(self.start, self.stride, count)

    def store(self, vector: Value, count: Value | None) -> None:
        self._prefetch()
        store_along(self.start, self.stride, vector, None if self.spare else count)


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

    def lines(self) -> Iterator[tuple[Line, Line, Levels]]:
        """For each, its piece of the target, the first line of the source's plane, and the taps."""
        a, style = self._a, self._style
        for target_at, source_at in walk(a.nest, 2, self._plane, self._plane + self._planes):
            source = Line(a.source + source_at, 1 if style.dense_source else a.source_stride)
            for at, levels in self._visit(self._tables):
                line = Line(a.target + target_at + at, 1 if style.dense_target else a.target_stride)
                yield line + self.start, source, levels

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


def blend(style: Style, source: Line, levels: Levels, result: Line, length: Value) -> None:
    """Sum `length` elements of the lines that the taps name, counted from `source`."""
    lanes = style.lanes

    def sum_vectors(at: Value | int, vectors: int, count: Value | None = None) -> None:
        for number, vector in enumerate(_sums(style, source + at, levels, vectors, count)):
            (result + at + number * lanes).store(vector, count)

    for short in branch(length < lanes):
        if short:
            sum_vectors(0, 1, length)
            continue
        done: Value | int = 0
        for vectors in _TOGETHER if style.backward and style.dense_source else ():
            first, done = done, length & -(vectors * lanes)
            for at in loop(first, done, vectors * lanes):
                sum_vectors(at, vectors)
        for at in loop(done, length, lanes):  # The last one overlaps, and so needs no mask.
            sum_vectors(minimum(at, length - lanes), 1)


def _sums(
    style: Style, source: Line, levels: Levels, vectors: int, count: Value | None
) -> list[Value]:
    if not levels:
        loaded = [(source + at * style.lanes).load(count) for at in range(vectors)]
        return loaded if style.copies else [vector.to(style.dtype) for vector in loaded]
    taps, *inner = levels

    def terms(offset: Value) -> list[Value]:
        return _sums(style, Line(source.start + offset, source.stride), inner, vectors, count)

    if style.copies:
        ((offset, _),) = taps
        return terms(offset)
    totals = [Variable(nothing(style)) for _ in range(vectors)]
    for offset, weight in taps:
        for total, term in zip(totals, terms(offset)):
            total.value = fma(term, weight, total.value)
    return [total.value for total in totals]


def nothing(style: Style) -> Value:
    """The start of a sum. Adding to minus zero takes no instruction, but it must not be stored."""
    return constant(0.0 if style.backward else -0.0, style.dtype, style.lanes)

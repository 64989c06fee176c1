"""Prefetching from within the micro-kernel's loop, for operands that are read column by column."""

import contextlib
from collections.abc import Callable, Iterator
from typing import Any

from kernelry.simd.control import branch, loop, when
from kernelry.simd.matrices import fill_progression
from kernelry.simd.memory import Pointer
from kernelry.simd.values import Value, minimum, select

_NEXT, _END, _PACE, _LINES = range(4)
_FRACTION = 8  # bits: the pace and the next line count parts of a line
_LINE_BYTES = 64


class Forecast:
    """A list of the cache lines that will be needed next. Each step of a product fetches one.

    That is about the pace of memory, where `Wishes` come in bursts between the tiles.
    `planning.products.forecast_arguments` gives it room. What does not fit is not fetched.
    """

    def __init__(self, a: Any) -> None:
        self._words, self._capacity = a.forecast, a.most_lines

    @contextlib.contextmanager
    def renew(self, steps: Value) -> Iterator[None]:
        """What the `with` block adds is fetched evenly over so many steps, as far as they go."""
        self._words[_NEXT] = self._words[_END] = 0
        with when(self._capacity > 0):
            yield
        end = self._words[_END]
        self._words[_LINES + end] = self._words.address
        self._words[_PACE] = minimum((end << _FRACTION) // (steps + 1) + 1, 1 << _FRACTION)

    def add(self, start: Pointer, step: Value, rows: Value, length: Value) -> None:
        """Rows of `length` elements that are `step` apart."""
        joined, end = step - length < start.line, self._words[_END]
        length = select(joined, rows * step, length)
        lines = minimum((length + 2 * start.line - 2) // start.line, self._capacity - end)
        with when((lines > 0) & (rows > 0)):
            rows = select(joined, 1, minimum(rows, (self._capacity - end) // lines))
            for row in loop(rows):
                table = self._words + _LINES + end + row * lines
                fill_progression(table, (start + row * step).address, _LINE_BYTES, lines)
            self._words[_END] = end + rows * lines

    def ahead(self, depth: Value) -> Callable[[Value], None]:
        """For one call of `Tile.add_products`."""
        first, lines = self._words[_NEXT], self._words + _LINES
        pace = minimum(
            self._words[_PACE], ((self._words[_END] << _FRACTION) - first) // (depth + 1)
        )
        self._words[_NEXT] = first + pace * depth
        return lambda step: Pointer.at(lines[first + step * pace >> _FRACTION], "int8").prefetch(2)


def errands(
    a: Any, depth: Value, packing: Value | bool, source: Pointer, step: Value, vectors: int
) -> Iterator[Callable[[Value], None]]:
    """`for ahead in errands(...)`: what a tile does before each step, which is to fetch a line.

    If it is `packing`, it also copies that step's row of `a.panel` from rows that are `step` apart.
    Waiting for those then overlaps with the arithmetic, as it would not in a pass of its own.
    """
    fetch = Forecast(a).ahead(depth)

    def fetch_and_pack(k: Value) -> None:
        fetch(k)
        (a.panel + k * vectors * source.lanes).store_all((source + k * step).load_all(vectors))

    for packs in branch(packing):
        yield fetch_and_pack if packs else fetch

"""Prefetching from within the micro-kernel's loop, for operands that are read column by column."""

import contextlib
from collections.abc import Callable, Iterator
from typing import Any

from kernelry.simd.control import loop, when
from kernelry.simd.matrices import fill_progression
from kernelry.simd.memory import Pointer
from kernelry.simd.values import Value, minimum, select

_NEXT, _END, _LINES = range(3)
_LINE_BYTES = 64


class Forecast:
    """A list of the cache lines that will be needed next. Each step of a product fetches one.

    That is about the pace of memory, where `Wishes` come in bursts between the tiles.
    `planning.products.forecast_arguments` gives it room. What does not fit is not fetched.
    """

    def __init__(self, a: Any) -> None:
        self._words, self._capacity = a.forecast, a.most_lines

    @contextlib.contextmanager
    def renew(self, depth: Value) -> Iterator[None]:
        """What the `with` block adds is fetched by products of at most that depth."""
        self._words[_NEXT] = self._words[_END] = 0
        with when(self._capacity > 0):
            yield
        fill_progression(self._words + _LINES + self._words[_END], self._words.address, 0, depth)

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
        first = self._words[_NEXT]
        self._words[_NEXT] = minimum(first + depth, self._words[_END])
        lines = self._words + _LINES + first
        return lambda step: Pointer.at(lines[step], "int8").prefetch(2)

"""Fetching memory while the arithmetic runs, for patterns that the hardware does not foresee."""

import contextlib
from collections.abc import Iterator
from typing import Any

from kernelry.simd.control import Variable, loop, when
from kernelry.simd.memory import Pointer
from kernelry.simd.values import Operand, Value, minimum

_CHUNK_LINES = 4
_NEXT, _END, _PACE, _CHUNKS = range(4)


class PanelPrefetcher:
    """Brings the next panel of B into L2 at an even pace, while `tiles` tiles use this one.

    It fetches at most `lines` cache lines for each row of B that a tile uses.
    """

    def __init__(self, panel: Pointer, width: Value | int, tiles: Value, lines: int = 1) -> None:
        self._panel, self._lines, self._at = panel, lines, Variable(0)
        self._step = minimum((tiles * lines + width - 1) // (tiles * lines), panel.line)

    def __call__(self, _: Value) -> None:
        for _line in range(self._lines):
            (self._panel + self._at.value).prefetch(2)
            self._at.value += self._step


class Wishes:
    """A list of memory that will be needed soon, which is fetched a little at a time.

    `planning.panels.wish_arguments` gives it room, if any. What does not fit is not fetched.
    """

    def __init__(self, a: Any) -> None:
        self._words, self._capacity = a.wishes, a.most_wishes

    @contextlib.contextmanager
    def renew(self, calls: Value) -> Iterator[None]:
        """What the `with` block adds is fetched by the next `calls` calls of `fetch`."""
        with when(self._capacity > 0):
            self._words[_NEXT] = self._words[_END] = 0
            yield
            self._words[_PACE] = self._words[_END] // calls + 1

    def add(self, start: Pointer, count: Operand) -> None:
        end, step = Variable(self._words[_END]), _CHUNK_LINES * start.line
        for at in loop(0, minimum(count, (self._capacity - end.value) * step), step):
            self._words[_CHUNKS + end.value] = (start + at).address
            end.value += 1
        self._words[_END] = end.value

    def fetch(self, level: int = 2) -> None:
        with when(self._capacity > 0):
            first = self._words[_NEXT]
            self._words[_NEXT] = stop = minimum(first + self._words[_PACE], self._words[_END])
            for at in loop(first, stop):
                chunk = Pointer.at(self._words[_CHUNKS + at], "int8")
                for line in range(_CHUNK_LINES):
                    (chunk + line * chunk.line).prefetch(level)

"""Fetching memory while the arithmetic runs, for patterns that the hardware does not foresee."""

from kernelry.simd.control import Variable, loop
from kernelry.simd.memory import Pointer
from kernelry.simd.values import Operand, Value, maximum, minimum

LINE = 16
"""The float32 values in a cache line."""

_CHUNK_LINES = 4
_NEXT, _END, _PACE, _CHUNKS = range(4)


class PanelPrefetcher:
    """Brings the next panel of B into L2 at an even pace, while `tiles` tiles use this one.

    It fetches at most `lines` cache lines for each row of B that a tile uses.
    """

    def __init__(self, panel: Pointer, width: int, tiles: Value, lines: int = 1) -> None:
        self._panel, self._lines, self._at = panel, lines, Variable(0)
        self._step = minimum((tiles * lines + width - 1) // (tiles * lines), LINE)

    def __call__(self, _: Value) -> None:
        for _line in range(self._lines):
            (self._panel + self._at.value).prefetch(2)
            self._at.value += self._step


class Wishes:
    """A list of memory that will be needed soon, which is fetched into L2 a little at a time.

    It lives in `capacity` + 3 words of scratch space. What does not fit is not fetched.
    """

    def __init__(self, words: Pointer, capacity: Value) -> None:
        self._words, self._capacity = words, capacity

    def clear(self) -> None:
        self._words[_NEXT] = self._words[_END] = 0

    def add(self, start: Pointer, count: Operand) -> None:
        end, step = Variable(self._words[_END]), _CHUNK_LINES * LINE
        for at in loop(0, minimum(count, (self._capacity - end.value) * step), step):
            self._words[_CHUNKS + end.value] = (start + at).address
            end.value += 1
        self._words[_END] = end.value

    def spread_over(self, calls: Value) -> None:
        """Have the whole list fetched by so many calls of `fetch`."""
        self._words[_PACE] = self._words[_END] // maximum(calls, 1) + 1

    def fetch(self) -> None:
        first = self._words[_NEXT]
        self._words[_NEXT] = stop = minimum(first + self._words[_PACE], self._words[_END])
        for at in loop(first, stop):
            chunk = Pointer.at(self._words[_CHUNKS + at], "float32")
            for line in range(_CHUNK_LINES):
                (chunk + line * LINE).prefetch(2)

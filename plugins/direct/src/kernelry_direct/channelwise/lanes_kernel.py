"""Reads and writes the kinds of vectors that `lanes.Lanes` describes."""

import abc
import functools
import operator
from collections.abc import Callable, Iterable, Iterator
from typing import Any

from kernelry.simd import Pointer, Value, constant, lane_masks, loop, splat
from kernelry.simd.memory import Mask

Pass = tuple[Value | int, Callable[[Pointer], Value]]
"""Its number, and how it loads from a pixel of x."""


class Vector(abc.ABC):
    """One vector of each pixel's sums: it reads `channels` from `c` on, for `filters` from `k`."""

    def __init__(self, whole: tuple[bool, bool], a: Any, number: Value) -> None:
        self._a, self._lanes, self._whole = a, a.x.lanes, whole[0]
        self.c, self.channels, self.k, filters = (a.spans[4 * number + at] for at in range(4))
        self.filters = constant(self._lanes) if whole[1] else filters

    @abc.abstractmethod
    def passes(self) -> Iterator[Pass]: ...

    def _input_masks(self, count: Value) -> Iterable[list[Mask]]:
        """Even a branch that is never taken would let LLVM move the products behind all loads."""
        return [[None]] if self._whole else lane_masks(count)

    def fold(self, sums: Value) -> Value:
        """The vector whose first lanes are the filters' sums."""
        return sums

    def unfold(self, pixels: list[Pointer]) -> Iterator[list[Value]]:
        """`for dy in vector.unfold(...)`: what each lane's products at those pixels weigh."""
        for (mask,) in lane_masks(self.filters):
            yield [(pixel + self.k).load(mask) for pixel in pixels]


class OfGroups(Vector):
    def __init__(self, groups: int, channels: int, filters: int, *others: Any) -> None:
        super().__init__(*others)
        first = [min(lane // filters, groups - 1) * channels for lane in range(self._lanes)]
        self._orders = [[lane + channel for lane in first] for channel in range(channels)]

    def passes(self) -> Iterator[Pass]:
        for (mask,) in self._input_masks(self.channels):
            for number, order in enumerate(self._orders):
                yield number, lambda pixel: (pixel + self.c).load(mask).shuffle(order)


class OfFilters(Vector):
    def passes(self) -> Iterator[Pass]:
        for number in loop(self._a.passes):
            yield number, lambda pixel: splat(pixel[self.c + number])


class OfChannels(Vector):
    def passes(self) -> Iterator[Pass]:
        for number in loop(self._a.passes):
            first = number * self._lanes
            for (mask,) in self._input_masks(self.channels - first):
                yield number, lambda pixel: (pixel + (self.c + first)).load(mask)

    def fold(self, sums: Value) -> Value:
        return splat(sums.reduce(operator.add))

    def unfold(self, pixels: list[Pointer]) -> Iterator[list[Value]]:
        yield [splat(pixel[self.k]) for pixel in pixels]


def vector_kind(kind: str, *options: Any) -> Callable[[Any, Value], Vector]:
    kinds: dict[str, Any] = {"groups": OfGroups, "filters": OfFilters, "channels": OfChannels}
    return functools.partial(kinds[kind], *options)

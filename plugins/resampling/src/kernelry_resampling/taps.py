"""Staged code for one axis: which sources a target has, and how much each weighs.

Tasks work these out for their own blocks, so that no table grows with a signal's length.
"""

from collections.abc import Callable, Iterable, Iterator
from typing import Any

import attrs

from kernelry.simd import Pointer, Value, constant, iota, loop, maximum, minimum, select
from kernelry_resampling.axes import Axis

Tap = tuple[Value, Value | float]
"""A source's offset, and its weight."""


@attrs.frozen
class Style:
    """What a kernel is specialised on."""

    dtype: str
    lanes: int
    linear: bool
    backward: bool

    tabled: bool
    """Whether the weights of blended axes are in tables, or worked out where they are used."""

    rank: int
    """The number of blended axes."""

    dense_source: bool
    dense_target: bool

    @property
    def copies(self) -> bool:
        return not (self.linear or self.backward)


def _floor(k: Value, rise: Value, offset: Value, run: Value) -> Value:
    """`(k * rise + offset) // run`, exact unless it is negative, also if the product overflows.

    Floats come within one of it. The remainder of that guess is small, so it survives wrapping.
    """
    slope, start = (number.to("float64") / run.to("float64") for number in (rise, offset))
    guess = (k.to("float64") * slope + start).to("int64")
    rest = k * rise + offset - guess * run
    return select(rest < 0, guess - 1, select(rest < run, guess, guess + 1))


class Runs:
    """The sources of a target, or of a vector of targets: `count` of them from `first` on."""

    def __init__(self, axis: Axis, style: Style, k: Value) -> None:
        first, end = (_floor(k, axis.rise, at, axis.run) for at in (axis.first, axis.end))
        least = 0 if style.backward else 1
        first = minimum(maximum(first, 0), axis.sources - least)
        end = minimum(maximum(end, least), axis.sources)
        if style.backward:
            first, end = select(k == 0, 0, first), select(k == axis.targets - 1, axis.sources, end)
        self.first, self.count = first, end - first


def weight(axis: Axis, style: Style, k: Value, j: Value, count: Value) -> Value:
    """That of source j, which is one of the `count` that target k has."""
    dtype, unit = style.dtype, axis.rise if style.backward else axis.run
    if not style.linear:
        return constant(1, dtype, k.lanes)
    gap = k * axis.rise + axis.shift - j * axis.run
    if style.backward:  # What lies beyond an edge lies on it.
        gap = select(k == 0, minimum(gap, 0), gap)
        gap = select(k == axis.targets - 1, maximum(gap, 0), gap)
    else:
        gap = select(count == 1, 0, gap)
    return (unit - maximum(gap, -gap)).to(dtype) / unit.to(dtype)


@attrs.frozen
class _Looped:
    """Taps whose number is known at run time. Iterating over them stages a loop."""

    count: Value
    tap: Callable[[Value], Tap]

    def __iter__(self) -> Iterator[Tap]:
        return map(self.tap, loop(self.count))


class Table:
    """The taps of a task's `count` targets from `start` on, along a blended axis."""

    def __init__(
        self, words: Any, runs: Pointer, weights: Pointer, style: Style, start: Value, count: Value
    ) -> None:
        *fields, taps = words
        self.axis, self.start, self.count = Axis(*fields), start, count
        self._style, self._pitch = style, count + style.lanes
        self._firsts, self._counts, self._weights = runs, runs + self._pitch, weights
        for at in loop(0, count, self._firsts.lanes):
            k = start + at + iota("int64")
            run = Runs(self.axis, style, k)
            (self._firsts + at).store(run.first)
            (self._counts + at).store(run.count)
            for tap in loop(taps) if style.linear and style.tabled else ():
                share = weight(self.axis, style, k, run.first + tap, run.count)
                if not style.backward:  # A lone source is taken twice, as zero times NaN is NaN.
                    share = select(run.count == 1, 0.5, share)
                (weights + tap * self._pitch + at).store(share)

    def taps(self, at: Value) -> Iterable[Tap]:
        """For the forward pass, a list."""
        style, stride = self._style, self.axis.source_stride
        first, count = self._firsts[at], self._counts[at]

        def weigh(tap: Any) -> Value | float:
            if style.linear and not style.tabled:
                return weight(self.axis, style, self.start + at, first + tap, count)
            return self._weights[tap * self._pitch + at] if style.linear else 1.0

        if style.backward:
            return _Looped(count, lambda tap: ((first + tap) * stride, weigh(tap)))
        ends = [first, first + count - 1][: 1 + style.linear]
        return [(end * stride, weigh(tap)) for tap, end in enumerate(ends)]

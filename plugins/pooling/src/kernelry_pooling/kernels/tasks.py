"""Finds a task's results and their taps, from the arguments that `Sweep.solution` gives."""

import functools
import operator
from collections.abc import Iterator, Sequence
from typing import Any

import attrs

from kernelry.simd import (
    Pointer,
    Value,
    Variable,
    constant,
    loop,
    loop_while,
    maximum,
    minimum,
    select,
)
from kernelry.simd.emitter import target
from kernelry.simd.memory import Mask

Position = Value | int


def element(a: Any, name: str, *place: Position) -> Pointer:
    """Of an operand, at a place along the five axes. Axes that are left out count as 0."""
    strides = getattr(a, f"{name}_strides")
    return getattr(a, name) + sum(at * stride for at, stride in zip(place, strides))


def index_of(a: Any, d: Value, h: Value, w: Position) -> Value:
    """Within a plane of the forward input."""
    return (d * a.plane[1] + h) * a.plane[2] + w


def load(source: Pointer, mask: Mask = None) -> Value:
    return source.load(mask, target().lanes).to(target().dtype)


def bundles(first: Value, stop: Value, unit: int, counts: Sequence[int]) -> Iterator[list[Value]]:
    """Covers a range with whole units, and yields where each of several starts.

    The loop's body is staged for each of the counts, which should end in 1.
    """
    start = Variable(first)
    for count in counts:
        for _ in loop_while(functools.partial(_fits, start, count * unit, stop)):
            yield [start.value + at * unit for at in range(count)]
            start.value += count * unit


def _fits(start: Variable, size: int, stop: Value) -> Value:
    return start.value + size <= stop


@attrs.frozen(eq=False)
class Span:
    """The taps of one result along one axis."""

    first: Value
    count: Value
    divisor: Value
    step: Value

    weights: Pointer | None
    """By the source's position."""

    @classmethod
    def read(cls, a: Any, axis: int, result: Value, shift: Position = 0) -> "Span":
        name = ("depth", "height", "width")[axis]
        entry = getattr(a, f"{name}_spans") + 3 * result
        weights = getattr(a, f"{name}_weights") + -shift if f"{name}_weights" in a else None
        return cls(entry[0] + shift, entry[1], entry[2], a.steps[axis], weights)

    @property
    def last(self) -> Value:
        return self.first + (self.count - 1) * self.step

    def __iter__(self) -> Iterator[tuple[Value, Value]]:
        """A loop over each tap's position and weight. A weight of 1 costs no instruction."""
        for tap in loop(self.count):
            at = self.first + tap * self.step
            yield at, self.weights[at] if self.weights else constant(1, target().dtype)


@attrs.frozen(eq=False)
class Row:
    """A row of results, and the rows of sources that it is made of."""

    d: Value
    h: Value
    depth: Span
    height: Span

    def taps(self) -> Iterator[tuple[Value, Value, Value]]:
        """A loop over their depths, heights and weights."""
        for d, outer in self.depth:
            for h, inner in self.height:
                yield d, h, outer * inner

    def divisor(self, *more: Span) -> Value:
        spans = self.depth, self.height, *more
        return functools.reduce(operator.mul, (s.divisor.to(target().dtype) for s in spans))

    def first_index(self, a: Any, *width: Span) -> Value:
        """That of the first tap, or -1 if there is none."""
        taps = functools.reduce(operator.mul, (s.count for s in (self.depth, self.height, *width)))
        w = width[0].first if width else 0
        return select(taps > 0, index_of(a, self.depth.first, self.height.first, w), -1)


class Task:
    """A box of results: along each of the five axes, the first and the one after the last."""

    def __init__(self, a: Any, number: Value) -> None:
        self._a, places = a, []
        for splits in reversed(a.splits[1:]):
            number, place = divmod(number, splits)
            places.append(place)
        self.images, self.planes, self.depths, self.heights, self.columns = (
            (at * block, minimum(at * block + block, count))
            for at, block, count in zip([number, *reversed(places)], a.blocks, a.counts)
        )
        repeated, repeats, shift = a.repeats
        skipped = minimum(maximum(places[0] - repeated, 0), repeats)
        self.result_shift, self.source_shift = skipped * a.blocks[-1], skipped * shift
        """How far the task's columns lie beyond those that stand for them in the tables."""

    def rows(self) -> Iterator[Row]:
        for d in loop(*self.depths):
            for h in loop(*self.heights):
                yield Row(d, h, Span.read(self._a, 0, d), Span.read(self._a, 1, h))

    def width(self, column: Value) -> Span:
        return Span.read(self._a, 2, column - self.result_shift, self.source_shift)

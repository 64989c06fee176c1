"""Finds a task's results and their taps, from the arguments that `Boxes.solution` gives."""

import math
from collections.abc import Iterator
from typing import Any

import attrs

from kernelry.simd import Pointer, Value, constant, loop, minimum, select, target, when
from kernelry.simd.memory import Mask, opaque
from kernelry_pooling.kernels.spans import Span, finder

Position = Value | int

_LINES_AHEAD = 32


def load(source: Pointer, mask: Mask = None) -> Value:
    return source.load(mask, target().lanes).to(target().dtype)


def prefetch(reached: Pointer, lanes: int | None = None) -> None:
    """The vector some way on. Several streams with gaps are more than the hardware follows."""
    for at in range(0, lanes or target().lanes, reached.line):
        (reached + at + _LINES_AHEAD * reached.line).prefetch()


def vectors_of(count: Value, lanes: int | None = None) -> Iterator[tuple[Value, Value | None]]:
    """A loop over so many elements: where each vector starts, and its lanes unless it is whole."""
    lanes = lanes or target().lanes
    rest = count & (lanes - 1)
    for at in loop(0, count - rest, lanes):
        yield at, None
    with when(rest > 0):
        yield count - rest, rest


@attrs.frozen(eq=False)
class Row:
    """A row of results, and the rows of sources that it is made of."""

    d: Position
    h: Value
    depth: Span
    height: Span

    def taps(self, peel: bool = False) -> Iterator[tuple[Value, Value, Value]]:
        """A loop over their depths, heights and weights."""
        for d, outer in self.depth.taps():
            for h, inner in self.height.taps(peel):
                yield d, h, outer * inner

    def divisor(self, *width: Span) -> Any:
        return math.prod(s.divisor.to(target().dtype) for s in (self.depth, self.height, *width))


class Task:
    """A box of results: along each of the five axes, the first and the one after the last.

    It reads its arguments before any loop starts. LLVM would not move them, or the products that
    are made of them, out of loops that may never run.
    """

    def __init__(self, a: Any, number: Value, job: str, deep: bool) -> None:
        places = []
        for splits in reversed(a.splits[1:]):
            number, place = divmod(number, splits)
            places.append(place)
        self.images, self.planes, self.depths, self.heights, self.columns = (
            (at * block, minimum(at * block + block, count))
            for at, block, count in zip([number, *reversed(places)], a.blocks, a.counts)
        )
        names = [name for name in ("source", "result", "indices") if name in a]
        self.strides = {name: getattr(a, f"{name}_strides") for name in names}
        self._arrays = {name: getattr(a, name) for name in names}
        self._deep, self._plane, self.steps = deep, a.plane, a.steps
        self._depth, self._height, self.width = (
            finder(a, name, job, step, block)
            for name, step, block in zip(("depth", "height", "width"), a.steps, places[2::-1])
        )

    def element(self, name: str, *place: Position) -> Pointer:
        """Of an operand, at a place along the five axes."""
        pointer = self._arrays[name]
        for at, stride in zip(place, self.strides[name]):
            pointer = opaque(pointer + at * stride)
        return pointer

    def pixel(self, name: str, image: Value, *place: Position) -> Pointer:
        return self.element(name, image, 0, *place)

    def index(self, d: Position, h: Value, w: Position) -> Value:
        """Within a plane of the forward input."""
        return (d * self._plane[1] + h) * self._plane[2] + w

    def first_index(self, row: Row, *width: Span) -> Value:
        """That of the first tap, or -1 if there is none."""
        taps: Any = math.prod(span.count for span in (row.depth, row.height, *width))
        w = width[0].first if width else 0
        return select(taps > 0, self.index(row.depth.first, row.height.first, w), -1)

    def several_planes(self, image: Value, count: int) -> Iterator["Planes"]:
        """A loop over so many planes at a time, and then over the rest one by one.

        They lie far apart, so that each runs on into the plane that takes its place.
        """
        first, stop = self.planes
        gap = (stop - first) // count
        for plane in loop(first, first + gap):
            yield Planes(self, image, plane, gap, count)
        for plane in loop(first + gap * count, stop) if count > 1 else ():
            yield Planes(self, image, plane, gap, 1)

    def rows(self) -> Iterator[Row]:
        one = constant(1)
        for d in loop(*self.depths) if self._deep else [constant(0)]:
            depth = self._depth.span(d) if self._deep else Span(d, one, one, one)
            for h in loop(*self.heights):
                yield Row(d, h, depth, self._height.span(h))


@attrs.frozen(eq=False)
class Planes:
    """Planes that share the work of finding taps."""

    task: Task
    image: Value
    first: Value
    gap: Value
    count: int

    def rows(self, name: str, d: Position, h: Position, offset: Position = 0) -> list[Pointer]:
        """In each, that element of a row of an operand."""
        start = opaque(self.task.element(name, self.image, self.first, d, h) + offset)
        return [start + at * (self.gap * self.task.strides[name][1]) for at in range(self.count)]

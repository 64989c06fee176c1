"""Pools with channels in the lanes, so that all lanes of a vector have the same window."""

from collections.abc import Iterator, Sequence
from typing import Any

import attrs

from kernelry.runtime.target import Target
from kernelry.simd import (
    KernelFunction,
    Pointer,
    Value,
    Variable,
    branch,
    loop,
    loop_while,
    minimum,
    staged,
    target,
    when,
)
from kernelry.simd.memory import Mask, lanes_below, opaque
from kernelry_pooling.kernels.folds import JOBS, Fold
from kernelry_pooling.kernels.spans import Span
from kernelry_pooling.kernels.tasks import Position, Row, Task, load, prefetch
from kernelry_pooling.sweep import TOGETHER

_GRADIENTS = {"spread": ["source"], "route": ["source", "indices"]}
"""What each reads."""


@attrs.frozen(eq=False)
class _Bundle:
    """Vectors of channels that share the work of finding taps."""

    first: Value

    offsets: Sequence[Position]
    """From the first."""

    mask: Mask = None

    def within(self, pixel: Pointer) -> list[Pointer]:
        start = opaque(pixel + self.first)
        return [start + offset for offset in self.offsets]


def _bundles(first: Value, stop: Value) -> Iterator[_Bundle]:
    """A loop over some channels."""
    start, lanes = Variable(first), target().lanes
    for _ in loop_while(lambda: start.value + TOGETHER * lanes <= stop):
        yield _Bundle(start.value, range(0, TOGETHER * lanes, lanes))
        start.value += TOGETHER * lanes
    for _ in loop_while(lambda: start.value + lanes < stop):  # The two may overlap.
        yield _Bundle(start.value, (0, minimum(stop - start.value - lanes, lanes)))
        start.value += 2 * lanes
    with when(start.value < stop):
        for whole in branch(start.value + lanes == stop):
            yield _Bundle(start.value, (0,), None if whole else lanes_below(stop - start.value))


def channels_kernel(target: Target, *, job: str, deep: bool, separable: bool) -> KernelFunction:
    """If `separable`, the rows of a window are first folded into a line, which all windows read."""
    new_fold = JOBS[job]

    def in_line(a: Any, task: Task, w: Position) -> Pointer:
        """Where channel 0 of that column would be."""
        return a.line + (
            (w - task.width.span(task.columns[0]).first) * a.line_pitch - task.planes[0]
        )

    def fill_line(a: Any, task: Task, n: Value, row: Row) -> None:
        first, last = task.width.span(task.columns[0]), task.width.span(task.columns[1] - 1)
        for w in loop(first.first, last.first + last.count):
            for bundle in _bundles(*task.planes):
                folds = [new_fold(w) for _ in bundle.offsets]
                for d, h, weight in row.taps(peel=True):
                    for fold, source in zip(folds, bundle.within(task.pixel("source", n, d, h, w))):
                        prefetch(source)
                        fold.take(load(source, bundle.mask) * weight, w)
                for fold, place in zip(folds, bundle.within(in_line(a, task, w))):
                    place.store(fold.parts[0])

    def from_line(
        line: Pointer, pitch: Value, width: Span, bundle: _Bundle, folds: list[Fold]
    ) -> None:
        for w, weight in width.taps(peel=True):
            for fold, source in zip(folds, bundle.within(line + w * pitch)):
                fold.take(load(source) * weight, w)

    def from_source(
        task: Task, n: Value, row: Row, here: Value, width: Span, bundle: _Bundle, folds: list[Fold]
    ) -> None:
        # A gradient meets each source many times, and for the first time as a last tap.
        for name in _GRADIENTS.get(job, ()):
            last = task.pixel(name, n, row.depth.last, row.height.last, width.last)
            for source in bundle.within(last):
                prefetch(source)
        for d, h, outer in row.taps():
            for w, inner in width.taps():
                sources = bundle.within(task.pixel("source", n, d, h, w))
                for source in () if job in _GRADIENTS else sources:
                    prefetch(source)
                values = [load(source, bundle.mask) * (outer * inner) for source in sources]
                named: Sequence[Mask] = [None] * len(values)
                if job == "route":
                    indices = bundle.within(task.pixel("indices", n, d, h, w))
                    named = [at.load(bundle.mask, target.lanes) == here for at in indices]
                for fold, value, valid in zip(folds, values, named):
                    fold.take(value, task.index(d, h, w), valid)

    def pool_row(a: Any, task: Task, n: Value, row: Row) -> None:
        if separable:
            fill_line(a, task, n, row)
            line, pitch = opaque(in_line(a, task, 0)), a.line_pitch
        for column in loop(*task.columns):
            width, here = task.width.span(column), task.index(row.d, row.h, column)
            for bundle in _bundles(*task.planes):
                folds = [new_fold(task.first_index(row, width)) for _ in bundle.offsets]
                if separable:
                    from_line(line, pitch, width, bundle, folds)
                else:
                    from_source(task, n, row, here, width, bundle, folds)
                results = [fold.results(row.divisor(width)) for fold in folds]
                for name in results[0]:
                    places = bundle.within(task.pixel(name, n, row.d, row.h, column))
                    for place, own in zip(places, results):
                        prefetch(place)
                        place.store(own[name], bundle.mask)

    @staged
    def pool_box(a: Any, number: Value) -> None:
        task = Task(a, number, job, deep)
        for n in loop(*task.images):
            for row in task.rows():
                pool_row(a, task, n, row)

    return lambda a, task, thread: pool_box(a, task)

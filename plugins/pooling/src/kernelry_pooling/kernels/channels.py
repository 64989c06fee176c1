"""Pools with channels in the lanes, so that all lanes of a vector have the same window."""

from collections.abc import Iterator
from typing import Any

from kernelry.runtime.target import Target
from kernelry.simd import KernelFunction, Pointer, Value, loop, select, staged, when
from kernelry.simd.memory import Mask, lanes_below
from kernelry_pooling.kernels.folds import JOBS, Fold
from kernelry_pooling.kernels.tasks import Row, Span, Task, bundles, element, index_of, load

Vectors = list[tuple[Value, Mask]]


def channels_kernel(target: Target, *, job: str, separable: bool) -> KernelFunction:
    """If `separable`, the rows of a window are first folded into a line, which all windows read."""
    lanes, new_fold = target.lanes, JOBS[job]

    def vectors_of(task: Task) -> Iterator[Vectors]:
        """A loop over the channels, several vectors at a time: where each starts, and its mask."""
        first, stop = task.planes
        for starts in bundles(first, stop, lanes, (4, 2, 1)):
            yield [(start, None) for start in starts]
        with when((rest := (stop - first) & (lanes - 1)) > 0):
            yield [(stop - rest, lanes_below(rest))]

    def in_line(a: Any, task: Task, w: Value) -> Pointer:
        """Where channel 0 of that column would be."""
        return a.line + ((w - task.width(task.columns[0]).first) * a.line_pitch - task.planes[0])

    def fill_line(a: Any, task: Task, n: Value, row: Row) -> None:
        first, last = task.width(task.columns[0]), task.width(task.columns[1] - 1)
        for w in loop(first.first, last.first + last.count):
            for vectors in vectors_of(task):
                folds = [new_fold(w) for _ in vectors]
                for d, h, weight in row.taps():
                    source = element(a, "source", n, 0, d, h, w)
                    for fold, (c, mask) in zip(folds, vectors):
                        fold.take(load(source + c, mask) * weight, w)
                for fold, (c, _) in zip(folds, vectors):
                    (in_line(a, task, w) + c).store(fold.parts[0])

    def from_line(a: Any, task: Task, width: Span, folds: list[Fold], vectors: Vectors) -> None:
        for w, weight in width:
            for fold, (c, _) in zip(folds, vectors):
                fold.take(load(in_line(a, task, w) + c) * weight, w)

    def from_source(
        a: Any, n: Value, row: Row, column: Value, width: Span, folds: list[Fold], vectors: Vectors
    ) -> None:
        for d, h, outer in row.taps():
            for w, inner in width:
                for fold, (c, mask) in zip(folds, vectors):
                    value = load(element(a, "source", n, 0, d, h, w) + c, mask) * (outer * inner)
                    if job == "route":
                        winners = (element(a, "indices", n, 0, d, h, w) + c).load(mask, lanes)
                        value = select(winners == index_of(a, row.d, row.h, column), value, 0)
                    fold.take(value, index_of(a, d, h, w))

    def pool_pixel(a: Any, task: Task, n: Value, row: Row, column: Value) -> None:
        width = task.width(column)
        for vectors in vectors_of(task):
            folds = [new_fold(row.first_index(a, width)) for _ in vectors]
            if separable:
                from_line(a, task, width, folds, vectors)
            else:
                from_source(a, n, row, column, width, folds, vectors)
            for fold, (c, mask) in zip(folds, vectors):
                for name, vector in fold.results(row.divisor(width)).items():
                    (element(a, name, n, 0, row.d, row.h, column) + c).store(vector, mask)

    @staged
    def pool_box(a: Any, number: Value) -> None:
        task = Task(a, number)
        for n in loop(*task.images):
            for row in task.rows():
                if separable:
                    fill_line(a, task, n, row)
                for column in loop(*task.columns):
                    pool_pixel(a, task, n, row, column)

    return lambda a, task, thread: pool_box(a, task)

"""Pools with the taps of one window's row in the lanes."""

from typing import Any

from kernelry.runtime.target import Target
from kernelry.simd import KernelFunction, Value, iota, loop, staged, when
from kernelry.simd.memory import lanes_below
from kernelry.simd.nests import load_along
from kernelry_pooling.kernels.folds import JOBS, Fold, index_dtype
from kernelry_pooling.kernels.tasks import Row, Span, Task, bundles, element, index_of


def windows_kernel(target: Target, *, job: str, adjacent: bool) -> KernelFunction:
    """Unless a row's taps are `adjacent` in memory, they are fetched one by one."""
    lanes, new_fold = target.lanes, JOBS[job]

    def fold_window(a: Any, n: Value, planes: list[Value], row: Row, width: Span) -> list[Fold]:
        folds = [new_fold(row.first_index(a, width)) for _ in planes]
        step, stride = (1, 1) if adjacent else (width.step, width.step * a.source_strides[-1])
        along = iota(index_dtype()) * width.step.to(index_dtype())

        def take(d: Value, h: Value, weight: Value, tap: Value, count: Value | None) -> None:
            w = width.first + tap * width.step
            if width.weights:
                weight *= load_along(width.weights + w, step, count)
            index = along + index_of(a, d, h, w).to(index_dtype())
            for fold, plane in zip(folds, planes):
                value = load_along(element(a, "source", n, plane, d, h, w), stride, count)
                valid = None if count is None else lanes_below(count)
                fold.take(value.to(target.dtype) * weight, index, valid)

        rest = width.count & (lanes - 1)
        for d, h, weight in row.taps():
            for tap in loop(0, width.count - rest, lanes):
                take(d, h, weight, tap, None)
            with when(rest > 0):
                take(d, h, weight, width.count - rest, rest)
        return folds

    def merge_lanes(fold: Fold) -> None:
        for gap in (lanes >> bit for bit in range(1, lanes.bit_length())):
            fold.merge([part.shuffle([at ^ gap for at in range(lanes)]) for part in fold.parts])

    def pool_row(a: Any, task: Task, n: Value, planes: list[Value], row: Row) -> None:
        for column in loop(*task.columns):
            width = task.width(column)
            for fold, plane in zip(fold_window(a, n, planes, row, width), planes):
                merge_lanes(fold)
                for name, vector in fold.results(row.divisor(width)).items():
                    place = element(a, name, n, plane, row.d, row.h, column)
                    place[0] = vector.reduce(lambda low, high: low)

    @staged
    def pool_box(a: Any, number: Value) -> None:
        task = Task(a, number)
        for n in loop(*task.images):
            for planes in bundles(*task.planes, 1, (4, 1) if adjacent else (1,)):
                for row in task.rows():
                    pool_row(a, task, n, planes, row)

    return lambda a, task, thread: pool_box(a, task)

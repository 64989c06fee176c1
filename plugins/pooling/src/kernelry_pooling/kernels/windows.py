"""Pools with the taps of one window's row in the lanes."""

from typing import Any

from kernelry.runtime.target import Target
from kernelry.simd import KernelFunction, Value, iota, loop, staged
from kernelry.simd.memory import lanes_below
from kernelry.simd.nests import load_along
from kernelry_pooling.kernels.folds import JOBS, Fold, index_dtype
from kernelry_pooling.kernels.spans import Formula, Span
from kernelry_pooling.kernels.tasks import Planes, Row, Task, prefetch, vectors_of
from kernelry_pooling.sweep import TOGETHER


def windows_kernel(target: Target, *, job: str, deep: bool, adjacent: bool) -> KernelFunction:
    """Unless a row's taps are `adjacent` in memory, they are fetched one by one."""
    lanes, new_fold = target.lanes, JOBS[job]

    def fold_window(task: Task, planes: Planes, row: Row, width: Span) -> list[Fold]:
        folds = [new_fold(task.first_index(row, width)) for _ in range(planes.count)]
        pitch = task.strides["source"][-1]
        step, stride = (1, 1) if adjacent else (width.step, width.step * pitch)
        along = iota(index_dtype()) * width.step.to(index_dtype())

        def take(d: Value, h: Value, weight: Value, tap: Value, count: Value | None) -> None:
            w = width.first + tap * width.step
            if isinstance(width.weights, Formula):
                weight *= width.weights[w + iota("int64", lanes) * width.step]
            elif width.weights:
                weight *= load_along(width.weights + w, step, count)
            index = along + task.index(d, h, w).to(index_dtype())
            for fold, source in zip(folds, planes.rows("source", d, h, w * pitch)):
                prefetch(source)
                value = load_along(source, stride, count)
                valid = None if count is None else lanes_below(count)
                fold.take(value.to(target.dtype) * weight, index, valid)

        for d, h, weight in row.taps():
            for tap, count in vectors_of(width.count):
                take(d, h, weight, tap, count)
        return folds

    def merge_lanes(fold: Fold) -> None:
        for gap in (lanes >> bit for bit in range(1, lanes.bit_length())):
            fold.merge([part.shuffle([at ^ gap for at in range(lanes)]) for part in fold.parts])

    def pool_row(task: Task, planes: Planes, row: Row) -> None:
        for column in loop(*task.columns):
            width = task.width.span(column)
            for at, fold in enumerate(fold_window(task, planes, row, width)):
                merge_lanes(fold)
                for name, vector in fold.results(row.divisor(width)).items():
                    place = planes.rows(name, row.d, row.h, column * task.strides[name][-1])[at]
                    place[0] = vector.reduce(lambda low, high: low)

    @staged
    def pool_box(a: Any, number: Value) -> None:
        task = Task(a, number, job, deep)
        for n in loop(*task.images):
            for planes in task.several_planes(n, TOGETHER if adjacent else 1):
                for row in task.rows():
                    pool_row(task, planes, row)

    return lambda a, task, thread: pool_box(a, task)

"""Takes finished sums to y, with the bias, the residual and the activation, at any strides."""

from collections.abc import Callable, Mapping
from typing import Any

from kernelry.runtime.target import Target
from kernelry.simd import (
    KernelFunction,
    Pointer,
    Value,
    Variable,
    loop,
    outlined,
    select,
    staged,
    when,
)
from kernelry.simd.epilogue import finished
from kernelry.simd.memory import lanes_below
from kernelry.simd.nests import offsets
from kernelry.simd.panels import share
from kernelry.simd.partials import add_parts
from kernelry_matmul.product import RESULTS
from kernelry_matmul.views_kernel import View, view, views

_TOGETHER = 2  # vectors, whose activations then overlap


def _finished(
    a: Any, total: Value, load: Callable[[str], Value], y: Pointer, activation: str | None
) -> Value:
    result = Variable(total)
    for role, present in zip(("bias", "addend"), a.present):
        with when(present != 0):
            result.value += load(role)
    return finished(a, result.value, y, None, activation)


def _write(
    a: Any, m: Mapping[str, View], total: Value, count: Value, activation: str | None
) -> None:
    """At the start of y, whose first row has `count` values left."""
    y = m["y"]
    y.store(_finished(a, total, lambda role: m[role].load(count), y.start, activation), count)


def finish(
    a: Any, sums: View, m: Mapping[str, View], rows: Value, columns: Value, activation: str | None
) -> None:
    """For sums that are still in cache, and perhaps in y itself."""

    def write_rows(
        a: Any, sums: Pointer, pitch: Value, rows: Value, columns: Value, *starts: Pointer
    ) -> None:
        lanes = _TOGETHER * sums.lanes
        whole = select(a.adjacent != 0, columns & -lanes, 0)
        for row in loop(rows):
            line = {role: view(a, role, at).at(row, 0) for role, at in zip(RESULTS, starts)}
            for column in loop(0, whole, lanes):
                total, y = (sums + row * pitch + column).load(lanes=lanes), line["y"].start + column
                y.store(
                    _finished(
                        a,
                        total,
                        lambda role: (line[role].start + column).load(lanes=lanes),
                        y,
                        activation,
                    )
                )
            for column in loop(whole, columns, sums.lanes):
                total = (sums + row * pitch + column).load(lanes_below(columns - column))
                here = {role: line[role].at(0, column) for role in RESULTS}
                _write(a, here, total, columns - column, activation)

    outlined(write_rows, a, sums.start, sums.down, rows, columns, *(m[r].start for r in RESULTS))


def parts_kernel(target: Target, *, activation: str | None) -> KernelFunction:
    """Adds up the parts of split sums, and finishes them. A task is some rows."""

    @staged
    def add_rows(a: Any, task: Value) -> None:
        first, lines = share(a.count * a.rows, task, a.tasks)
        for line in loop(first, first + lines):
            matrix, row = divmod(line, a.rows)
            m = views(a, RESULTS, offsets(a.batch, len(RESULTS), matrix))
            for column in loop(0, a.columns, target.lanes):
                here = {role: m[role].at(row, column) for role in RESULTS}
                sums, count = a.partials + line * a.columns + column, a.columns - column
                (total,) = add_parts(sums, a.part_step, a.parts, [lanes_below(count)])
                _write(a, here, total, count, activation)

    return lambda a, task, thread: add_rows(a, task)

"""Takes finished sums to y, with the bias, the residual and the activation, at any strides."""

from collections.abc import Mapping
from typing import Any

from kernelry.runtime.target import Target
from kernelry.simd import (
    KernelFunction,
    Pointer,
    Value,
    Variable,
    branch,
    loop,
    outlined,
    staged,
    when,
)
from kernelry.simd.epilogue import finished
from kernelry.simd.memory import lanes_below
from kernelry.simd.nests import load_along, offsets
from kernelry.simd.panels import share
from kernelry.simd.partials import add_parts
from kernelry_matmul.product import RESULTS
from kernelry_matmul.views_kernel import View, view, views


def _write(
    a: Any, m: Mapping[str, View], total: Value, count: Value | None, activation: str | None
) -> None:
    result = Variable(total)
    for role, present in zip(("bias", "addend"), a.present):
        with when(present != 0):
            result.value += m[role].load(count)
    m["y"].store(finished(a, result.value, m["y"].start, None, activation), count)


def finish(
    a: Any, sums: View, m: Mapping[str, View], rows: Value, columns: Value, activation: str | None
) -> None:
    """For sums that are still in cache, and perhaps in y itself."""

    def write_rows(
        a: Any, sums: Pointer, pitch: Value, rows: Value, columns: Value, *starts: Pointer
    ) -> None:
        for row in loop(rows):
            for column in loop(0, columns, sums.lanes):
                here = {r: view(a, r, start).at(row, column) for r, start in zip(RESULTS, starts)}
                for whole in branch(columns - column >= sums.lanes):
                    count = None if whole else columns - column
                    total = load_along(sums + row * pitch + column, 1, count)
                    _write(a, here, total, count, activation)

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

"""The loops that all solvers share: tasks, blocks of the sum, strips of rows, and finishing.

`blocks.Blocks` supplies the arguments.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

from kernelry.runtime.target import Target
from kernelry.simd import (
    KernelFunction,
    Pointer,
    Value,
    branch,
    loop,
    minimum,
    outlined,
    select,
    staged,
    when,
)
from kernelry.simd.forecast import Forecast
from kernelry.simd.memory import lanes_below
from kernelry.simd.nests import load_along, offsets, walk
from kernelry.simd.panels import share
from kernelry.simd.partials import add_parts
from kernelry.simd.values import as_value
from kernelry_matmul.product import RESULTS, ROLES
from kernelry_matmul.views_kernel import View, copy_matrix, dense, view, views, write_results


class Block(NamedTuple):
    """Some panels of the right side, within a block of the sum."""

    right: Pointer
    """Where they start, in `a.right`."""

    panel: Value
    stop: Value
    depth: Value


class Strip(NamedTuple):
    """Some rows of the left side. Their products with a block, plus `start`, go to `sums`."""

    left: Pointer
    left_pitch: Value
    start: Pointer
    start_pitch: Value
    start_across: Value
    """1, or 0 where `start` is only a tile's width of zeros."""

    sums: Pointer
    sums_pitch: Value
    rows: Value

    def start_of(self, row: Value, column: Value) -> Pointer:
        return self.start + row * self.start_pitch + column * self.start_across

    def sums_of(self, row: Value, column: Value) -> Pointer:
        return self.sums + row * self.sums_pitch + column


def _copy_strip(a: Any, left: Pointer, rows: Value, depth: Value) -> None:
    copy_matrix(a.strip, a.strip_pitch, view(a, "left", left), rows, depth)


class Method(NamedTuple):
    """What a solver does itself."""

    multiply: Callable[[Any, Block, Strip], None]

    copy_block: Callable[[Any, Block], None] | None = None
    """To `a.packed`, if there is such an argument."""

    copy_strip: Callable[[Any, Pointer, Value, Value], None] = _copy_strip
    """To `a.strip`, likewise."""


def column_of(a: Any, panel: Value) -> Value:
    """Where a panel starts. The first `a.wide` have a vector more than the others."""
    return panel * a.narrow + minimum(panel, a.wide) * a.right.lanes


def columns_of(a: Any, panel: Value, stop: Value) -> Value:
    return minimum(column_of(a, stop), a.columns) - column_of(a, panel)


def padded_depth(a: Any, depth: Value) -> Value:
    """That of a packed block, which has whole steps of the solver's instruction."""
    return (depth + a.depth_unit - 1) & -a.depth_unit


def packed_block(a: Any, right: View, k: Value, column: Value, depth: Value) -> Pointer:
    """In a constant that was packed, each block of the sum has all its panels together."""
    return right.at(k, 0).start + column * padded_depth(a, depth)


def _finish(
    a: Any, strip: Strip, m: dict[str, View], columns: Value, activation: str | None
) -> None:
    def finish(
        a: Any, sums: Pointer, pitch: Value, rows: Value, columns: Value, *starts: Pointer
    ) -> None:
        for row in loop(rows):
            for column in loop(0, columns, sums.lanes):
                here = {r: view(a, r, start).at(row, column) for r, start in zip(RESULTS, starts)}
                for whole in branch(columns - column >= sums.lanes):
                    count = None if whole else columns - column
                    total = load_along(sums + row * pitch + column, 1, count)
                    write_results(a, here, total, count, activation)

    starts = (m[role].start for role in RESULTS)
    outlined(finish, a, strip.sums, strip.sums_pitch, strip.rows, columns, *starts)


def _strip(
    a: Any, m: dict[str, View], left: View, done: Value | int, rows: Value, first: Value
) -> Strip:
    sums = dense(a.sums + done * a.sums_step, a.sums_pitch)
    if a.y.dtype == a.sums.dtype:
        sums = m["y"].where(a.sums_in_y != 0, sums)
    return Strip(*left[:2], *m["start"].where(first, sums), *sums[:2], rows)


def _foresee(a: Any, right: View, k: Value, column: Value, columns: Value) -> None:
    depth = minimum(a.depth - k, a.block_depth)
    if "prepared" in a:
        size = columns * padded_depth(a, depth)
        Forecast(a).add(packed_block(a, right, k, column, depth), size, as_value(1), size)
        return
    by_rows = right.across == 1
    step = select(by_rows, right.down, right.across)
    lines, length = select(by_rows, depth, columns), select(by_rows, columns, depth)
    with when(step > 0):
        Forecast(a).add(right.at(k, column).start, step, lines, length)


def _multiply_blocks(a: Any, task: Value, method: Method, activation: str | None) -> None:
    rest, row_block = divmod(task, a.row_blocks)
    rest, column_block = divmod(rest, a.column_blocks)
    group, part = divmod(rest, a.parts)
    row, rows = share(a.rows, row_block, a.row_blocks)
    panel, panels = share(a.panels, column_block, a.column_blocks)
    column, columns = column_of(a, panel), columns_of(a, panel, panel + panels)
    first, stop = part * a.part_depth, minimum((part + 1) * a.part_depth, a.depth)
    number, count = share(a.count, group, a.groups)
    for matrix in loop(number, number + count):
        m = views(a, ROLES, offsets(a.batch, len(ROLES), matrix))
        m["y"] = m["y"]._replace(start=m["y"].start + part * a.part_step)
        for k in loop(first, stop, a.block_depth):
            depth = minimum(stop - k, a.block_depth)
            last, right = k + depth == stop, m["right"].at(k, column).start
            if "prepared" in a:
                right = packed_block(a, m["right"], k, column, depth)
            block = Block(right, panel, panel + panels, depth)
            if "packed" in a and (copy := method.copy_block):
                outlined(lambda a, *block: copy(a, Block(*block)), a, *block)
            if "forecast" in a:
                # After its last block, a thread most likely goes on with the next columns.
                beside = column + select(last, columns, 0)
                with Forecast(a).renew(rows * panels * depth // a.rows_per_step):
                    ahead = select(last, first, k + depth)
                    _foresee(a, m["right"], ahead, beside, minimum(columns, a.columns - beside))
            for done in loop(0, rows, a.strip_rows):
                left, height = m["left"].at(row + done, k), minimum(rows - done, a.strip_rows)
                if "strip" in a:
                    outlined(method.copy_strip, a, left.start, height, depth)
                    left = dense(a.strip, a.strip_pitch)
                here = {role: m[role].at(row + done, column) for role in (*RESULTS, "start")}
                strip = _strip(a, here, left, done, height, k == first)
                outlined(
                    lambda a, *values: method.multiply(a, Block(*values[:4]), Strip(*values[4:])),
                    a, *block, *strip,
                )  # fmt: skip
                with when(last & (a.unfinished != 0)):
                    _finish(a, strip, here, columns, activation)


def _multiply_small(a: Any, task: Value, method: Method, activation: str | None) -> None:
    """Each matrix is one block and one strip, so small that the other loops would be most of it."""
    number, count = share(a.count, task, a.groups)
    for places in walk(a.batch, len(ROLES), number, number + count):
        m = views(a, ROLES, places)
        strip = _strip(a, m, m["left"], 0, a.rows, as_value(True))
        method.multiply(a, Block(m["right"].start, as_value(0), a.panels, a.depth), strip)
        with when(a.unfinished != 0):
            _finish(a, strip, m, a.columns, activation)


def product_kernel(method: Method, *, small: bool, activation: str | None) -> KernelFunction:
    @staged
    def multiply(a: Any, task: Value) -> None:
        (_multiply_small if small else _multiply_blocks)(a, task, method, activation)

    return lambda a, task, thread: multiply(a, task)


def parts_kernel(target: Target, *, activation: str | None) -> KernelFunction:
    """Adds up the parts of split sums, and finishes them. A task is some rows."""

    @staged
    def add_rows(a: Any, task: Value) -> None:
        first, count = share(a.count * a.rows, task, a.tasks)
        for line in loop(first, first + count):
            matrix, row = divmod(line, a.rows)
            m = views(a, RESULTS, offsets(a.batch, len(RESULTS), matrix))
            for column in loop(0, a.columns, target.lanes):
                here = {role: m[role].at(row, column) for role in RESULTS}
                sums, left = a.partials + line * a.columns + column, a.columns - column
                (total,) = add_parts(sums, a.part_step, a.parts, [lanes_below(left)])
                write_results(a, here, total, left, activation)

    return lambda a, task, thread: add_rows(a, task)

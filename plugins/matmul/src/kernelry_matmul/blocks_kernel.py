"""The loops that all solvers share: tasks, blocks of the sum, and strips of rows.

`blocks.Blocks` supplies the arguments.
"""

from collections.abc import Mapping
from typing import Any

from kernelry.simd import KernelFunction, Value, loop, minimum, outlined, select, staged, when
from kernelry.simd.forecast import Forecast
from kernelry.simd.nests import offsets, walk
from kernelry.simd.panels import share
from kernelry.simd.values import Operand, as_value
from kernelry_matmul.pieces_kernel import Block, Method, Strip, column_of, columns_of, packed_block
from kernelry_matmul.product import RESULTS, ROLES
from kernelry_matmul.results_kernel import finish
from kernelry_matmul.views_kernel import View, dense, views


class _Task:
    """Some rows and panels of some matrices, and one part of their sums."""

    def __init__(self, a: Any, task: Value) -> None:
        rest, row_block = divmod(task, a.row_blocks)
        rest, column_block = divmod(rest, a.column_blocks)
        group, self.part = divmod(rest, a.parts)
        self.matrix, self.matrices = share(a.count, group, a.groups)
        self.row, self.rows = share(a.rows, row_block, a.row_blocks)
        self.panel, self.panels = share(a.panels, column_block, a.column_blocks)
        self.column = column_of(a, self.panel)
        self.columns = columns_of(a, self.panel, self.panel + self.panels)
        self.first = self.part * a.part_depth
        self.stop = minimum(self.first + a.part_depth, a.depth)


def _wish(
    a: Any, source: View, rows: Value, columns: Value, part: Operand = 0, parts: Operand = 1
) -> None:
    """Add a matrix to the forecast, or a part of it."""
    by_rows = source.across == 1
    step, length = select(by_rows, source.down, source.across), select(by_rows, columns, rows)
    first, lines = share(select(by_rows, rows, columns), as_value(part), as_value(parts))
    with when((step > 0) & (length > 0) & (by_rows | source.is_by_columns)):
        Forecast(a).add(source.start + first * step, step, lines, length)


def _foresee(a: Any, t: _Task, m: Mapping[str, View], k: Value, done: Value) -> None:
    """While a strip is multiplied, its residual is fetched, the next strip, and a share of the next
    block.

    After its last block, a thread most likely goes on with the next columns.
    """
    deeper, more = k + a.block_depth < t.stop, done + a.strip_rows < t.rows
    next_k, below = select(deeper, k + a.block_depth, t.first), select(more, done + a.strip_rows, 0)
    column = t.column + select(deeper, 0, t.columns)
    depth, next_depth = (minimum(t.stop - at, a.block_depth) for at in (k, next_k))
    columns, right = minimum(t.columns, a.columns - column), m["right"].at(next_k, column)
    if "prepared" in a:
        right = dense(packed_block(a, m["right"], next_k, column, next_depth), columns)
    height = minimum(t.rows - done, a.strip_rows)
    with Forecast(a).renew(height * t.panels * depth // a.step_products):
        with when(~deeper):
            _wish(a, m["addend"].at(t.row + done, t.column), height, t.columns)
        left = m["left"].at(t.row + below, select(more, k, next_k))
        rows = minimum(t.rows - below, a.strip_rows)
        _wish(a, left, rows, select(more, depth, next_depth))
        _wish(a, right, next_depth, columns, done // a.strip_rows, (t.rows - 1) // a.strip_rows + 1)


def _sums(a: Any, y: View, row: Value | int) -> View:
    """They wait in y if they can."""
    scratch = dense(a.sums + row * a.sums_step, a.sums_pitch)
    return y.where(a.sums_in_y != 0, scratch) if a.y.dtype == a.sums.dtype else scratch


def _multiply_block(
    a: Any, t: _Task, m: Mapping[str, View], k: Value, method: Method, activation: str | None
) -> None:
    def multiply(a: Any, *values: Any) -> None:
        method.multiply(a, Block(*values[:4]), Strip.of(*values[4:]))

    depth, right = minimum(t.stop - k, a.block_depth), m["right"].at(k, t.column).start
    if "prepared" in a:
        right = packed_block(a, m["right"], k, t.column, depth)
    block = Block(right, t.panel, t.panel + t.panels, depth)
    if "packed" in a and (copy := method.copy_block):
        outlined(lambda a, *block: copy(a, Block(*block), a.packed), a, *block)
    for done in loop(0, t.rows, a.strip_rows):
        left, rows = m["left"].at(t.row + done, k), minimum(t.rows - done, a.strip_rows)
        if "forecast" in a:
            _foresee(a, t, m, k, done)
        if "strip" in a:
            outlined(method.copy_strip, a, left.start, rows, depth)
            left = dense(a.strip, a.strip_pitch)
        here = {role: m[role].at(t.row + done, t.column) for role in (*RESULTS, "start")}
        sums = _sums(a, here["y"], done)
        strip = Strip(left, here["start"].where(k == t.first, sums), sums, rows)
        outlined(multiply, a, *block, *strip.flattened())
        with when((k + depth == t.stop) & (a.unfinished != 0)):
            finish(a, sums, here, rows, t.columns, activation)


def _multiply_blocks(a: Any, task: Value, method: Method, activation: str | None) -> None:
    t = _Task(a, task)
    for matrix in loop(t.matrix, t.matrix + t.matrices):
        m = views(a, ROLES, offsets(a.batch, len(ROLES), matrix))
        m["y"] = m["y"]._replace(start=m["y"].start + t.part * a.part_step)
        for k in loop(t.first, t.stop, a.block_depth):
            _multiply_block(a, t, m, k, method, activation)


def _multiply_small(a: Any, task: Value, method: Method, activation: str | None) -> None:
    """Each matrix is one block and one strip, so small that the other loops would be most of it."""
    first, count = share(a.count, task, a.groups)
    for places in walk(a.batch, len(ROLES), first, first + count):
        m = views(a, ROLES, places)
        strip = Strip(m["left"], m["start"], _sums(a, m["y"], 0), a.rows)
        method.multiply(a, Block(m["right"].start, as_value(0), a.panels, a.depth), strip)
        with when(a.unfinished != 0):
            finish(a, strip.sums, m, a.rows, a.columns, activation)


def product_kernel(method: Method, *, small: bool, activation: str | None) -> KernelFunction:
    @staged
    def multiply(a: Any, task: Value) -> None:
        (_multiply_small if small else _multiply_blocks)(a, task, method, activation)

    return lambda a, task, thread: multiply(a, task)

"""Copying parts of strided matrices, and listing where their elements are."""

from kernelry.simd.control import Variable, loop
from kernelry.simd.memory import Pointer, lane_masks, lanes_below
from kernelry.simd.transpose import load_columns, some_of
from kernelry.simd.values import Operand, Value, iota, minimum, select


def fill_progression(table: Pointer, first: Value, step: Operand, count: Value) -> None:
    """Write `first`, `first + step`... It writes whole vectors, so the table needs one to spare."""
    values = Variable(iota("int64") * step + first)
    for at in loop(0, count, table.lanes):
        (table + at).store(values.value)
        values.value += table.lanes * step


def pack_rows(
    panel: Pointer, source: Pointer, step: Value, rows: Value, columns: Value, vectors: int
) -> None:
    """Copy rows that are `step` apart into a panel. Beyond `columns`, it gets zeros."""
    for masks in lane_masks(columns, vectors):
        for row in loop(rows):
            start = source + row * step
            values = [(start + j * panel.lanes).load(mask) for j, mask in enumerate(masks)]
            (panel + row * vectors * panel.lanes).store_all(values)


def pack_columns(
    panel: Pointer, source: Pointer, step: Value, rows: Value, columns: Value, vectors: int
) -> None:
    """Like `pack_rows`, from columns that are `step` apart. Beyond `columns`, the last repeats.

    It writes whole squares, so the panel needs as many rows to spare as a vector has lanes.
    """
    width = vectors * panel.lanes
    for lane in loop(0, width, panel.lanes):
        first = minimum(lane, columns - 1)
        for row in loop(0, rows, panel.lanes):
            start, mask = source + first * step + row, lanes_below(rows - row)
            square = load_columns(start, step, columns - first, mask)
            (panel + row * width + lane).store_all(square, width)


def copy_rows(
    copy: Pointer, copy_step: Value, source: Pointer, step: Operand, rows: Value, columns: Value
) -> None:
    """Each side's rows are its step apart. Nothing beyond the columns is touched."""
    joined = (copy_step == columns) & (columns == step)
    length = select(joined, rows * columns, columns)
    for row in loop(select(joined, 1, rows)):
        for at in loop(0, length, copy.lanes):
            for (mask,) in lane_masks(length - at):
                (copy + row * copy_step + at).store((source + row * step + at).load(mask), mask)


def transpose_rows(
    copy: Pointer, copy_step: Value, source: Pointer, step: Value, rows: Value, columns: Value
) -> None:
    """Like `copy_rows`, but it is the copy's columns that are `copy_step` apart."""
    for column in loop(0, columns, copy.lanes):
        for row in loop(0, rows, copy.lanes):
            start, wanted = source + row * step + column, lanes_below(columns - column)
            square = load_columns(start, step, rows - row, wanted)
            for (mask,) in lane_masks(rows - row):
                for at, vector in some_of(square, columns - column):
                    (copy + (column + at) * copy_step + row).store(vector, mask)

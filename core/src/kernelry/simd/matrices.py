"""Copying parts of strided matrices, and listing where their elements are."""

from collections.abc import Iterator

from kernelry.simd.control import Variable, branch, loop, when
from kernelry.simd.memory import Mask, Pointer, lane_masks, lanes_below
from kernelry.simd.transpose import load_columns, some_of
from kernelry.simd.values import Operand, Value, iota, minimum, select


def streaming_masks(count: Value, vectors: int, lanes: int) -> Iterator[list[Mask]]:
    """Like `lane_masks`, but whole vectors never get one: the hardware may not prefetch for it."""
    for whole in branch(count >= vectors * lanes):
        yield [None if whole else lanes_below(count - j * lanes) for j in range(vectors)]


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
    for masks in streaming_masks(columns, vectors, panel.lanes):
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
    copy: Pointer, copy_step: Operand, source: Pointer, step: Operand, rows: Value, columns: Value
) -> None:
    """Each side's rows are its step apart. Nothing beyond the columns is touched."""
    joined = (columns == copy_step) & (columns == step)
    length = select(joined, rows * columns, columns)
    for row in loop(select(joined, 1, rows)):
        for at in loop(0, length, copy.lanes):
            for (mask,) in streaming_masks(length - at, 1, copy.lanes):
                (copy + row * copy_step + at).store((source + row * step + at).load(mask), mask)


def transpose_rows(
    copy: Pointer, copy_step: Operand, source: Pointer, step: Value, rows: Value, columns: Value
) -> None:
    """Like `copy_rows`, but it is the copy's columns that are `copy_step` apart."""
    for column in loop(0, columns, copy.lanes):
        for row in loop(0, rows, copy.lanes):
            start, wanted = source + row * step + column, lanes_below(columns - column)
            square = load_columns(start, step, rows - row, wanted)
            for (mask,) in lane_masks(rows - row):
                for at, vector in some_of(square, columns - column):
                    (copy + (column + at) * copy_step + row).store(vector, mask)


def interleave_rows(
    line: Pointer, source: Pointer, step: Value, rows: Value, columns: Value
) -> None:
    """Transpose a few rows into a contiguous line. Both need a vector of columns to spare."""
    lanes = line.lanes
    for few in 1, 2:
        order = [at % few * lanes + at // few for at in range(few * lanes)]
        with when(rows == few):
            for at in loop(0, columns, lanes):
                first, *other = (source + at).load_all(few, step)
                (line + few * at).store(first.shuffle(order, *other))
    with when(rows > 2):
        transpose_rows(line, rows, source, step, rows, columns)

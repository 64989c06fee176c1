"""Copies the right side into panels, of numbers or of pairs of bfloat16."""

import functools
from collections.abc import Callable
from typing import Any

from kernelry.runtime.target import Target
from kernelry.simd import (
    KernelFunction,
    Pointer,
    Value,
    branch,
    loop,
    minimum,
    select,
    staged,
    when,
)
from kernelry.simd.matrices import pack_rows
from kernelry.simd.memory import lanes_below, zeros
from kernelry.simd.nests import offsets
from kernelry_matmul.pieces_kernel import (
    Block,
    column_of,
    columns_of,
    copy_strip,
    packed_block,
    packed_panel,
    padded_depth,
)
from kernelry_matmul.views_kernel import View, copy_columns, copy_matrix, view, views

_ROWS_AT_ONCE = 8


def _copy_numbers(
    panel: Pointer, pitch: Value, source: View, rows: Value, columns: Value, vectors: int
) -> None:
    for usual in branch((source.across == 1) & (columns == vectors * panel.lanes)):
        if usual:
            pack_rows(panel, source.start, source.down, rows, columns, vectors)
        else:
            copy_matrix(panel, pitch, source, rows, columns)


def _paired(low: Value, high: Value) -> Value:
    return low.view("int32") >> 16 & 0xFFFF | high.view("int32")


def _copy_pairs(panel: Pointer, pitch: Value, source: View, rows: Value, columns: Value) -> None:
    """Each word gets the values of two rows; after an odd number of them comes a zero."""
    words, ready = panel.view("int32"), select(source.is_by_columns, rows // 2, 0)
    with when(ready > 0):
        copy_columns(words, pitch, source, ready, columns)
    for k in loop(2 * ready, rows, 2):
        low, high, line = (
            source.at(k, 0),
            source.at(minimum(k + 1, rows - 1), 0),
            words + k // 2 * pitch,
        )
        whole = select((source.across == 1) & (k + 1 < rows), columns & -words.lanes, 0)
        for column in loop(0, whole, words.lanes):
            (line + column).store(_paired(*((row.start + column).load() for row in (low, high))))
        for column in loop(whole, columns, words.lanes):
            first, second = (row.at(0, column).load(columns - column) for row in (low, high))
            (line + column).store(_paired(first, select(k + 1 < rows, second, 0)))


def _pack(a: Any, block: Block, packed: Pointer, *, vectors: int, paired: bool) -> None:
    right, first = view(a, "right", block.right), column_of(a, block.panel)
    # Memory is read along its lines: a few rows of all panels, or else all of a panel's columns.
    step = select(right.across == 1, _ROWS_AT_ONCE, block.depth)
    for k in loop(0, block.depth, step):
        for panel in loop(block.panel, block.stop):
            column, rows = column_of(a, panel), minimum(block.depth - k, step)
            pitch, columns = column_of(a, panel + 1) - column, columns_of(a, panel, panel + 1)
            copy = packed_panel(a, block, packed, panel) + k * pitch
            if not paired:
                _copy_numbers(copy, pitch, right.at(k, column - first), rows, columns, vectors)
                continue
            _copy_pairs(copy, pitch, right.at(k, column - first), rows, columns)
            with when(k + rows == block.depth):
                end = (padded_depth(a, block.depth) - k) * pitch
                for at in loop((rows + 1 & -2) * pitch, end, copy.lanes):
                    (copy + at).store(zeros())


def packer(vectors: int, paired: bool) -> Callable[[Any, Block, Pointer], None]:
    return functools.partial(_pack, vectors=vectors, paired=paired)


def copy_padded_strip(a: Any, left: Pointer, rows: Value, depth: Value) -> None:
    """With zeros after each row, as the panels have."""
    copy_strip(a, left, rows, depth)
    padded = padded_depth(a, depth)
    for row in loop(rows):
        for k in loop(depth, padded, left.lanes):
            (a.strip + row * a.strip_pitch + k).store(zeros(), lanes_below(padded - k))


def pack_kernel(target: Target, *, vectors: int, paired: bool) -> KernelFunction:
    """Packs a constant into `a.y`. A task is one panel of a block of the sum."""

    @staged
    def pack(a: Any, task: Value) -> None:
        rest, panel = divmod(task, a.panels)
        matrix, number = divmod(rest, (a.depth - 1) // a.block_depth + 1)
        m = views(a, ("right", "y"), offsets(a.batch, 2, matrix))
        k, column = number * a.block_depth, column_of(a, panel)
        depth = minimum(a.depth - k, a.block_depth)
        block = Block(m["right"].at(k, column).start, panel, panel + 1, depth)
        packer(vectors, paired)(a, block, packed_block(a, m["y"], k, column, depth))

    return lambda a, task, thread: pack(a, task)

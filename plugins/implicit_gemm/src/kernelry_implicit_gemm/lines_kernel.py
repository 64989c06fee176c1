"""Copies a band's lines out of channels-last x, as `lines.Bands` lays them out."""

from collections.abc import Iterator
from typing import Any

from kernelry.simd import (
    Pointer,
    Value,
    branch,
    constant,
    iota,
    loop,
    maximum,
    minimum,
    select,
    splat,
    when,
)
from kernelry.simd.dots import FOLDS
from kernelry.simd.memory import lanes_below
from kernelry.simd.prefetch import Wishes
from kernelry.simd.windows import Run, input_position, input_row, runs

_WORDS = 16  # in one copy


class Band:
    def __init__(self, a: Any, number: Value) -> None:
        across, down = divmod(number, a.bands_down)
        self._a, self.row, self.column = a, down * a.band[0], across * a.band[1]
        self.rows = minimum(a.y_size[1] - self.row, a.band[0])
        cut = (self.column + a.band[1]) % a.y_size[2] != 0  # It then needs idle columns of its own.
        self.columns = minimum(a.all_columns - self.column, a.band[1] + select(cut, a.idle, 0))
        self.pixels = self.rows * self.columns - a.idle

    def _runs(self) -> Iterator[Run]:
        return runs(self.column, self.columns, (self._a.y_size[0], 1, self._a.y_size[2]))

    def pieces(self) -> Iterator[tuple[Run, Value, Value, Value]]:
        """For each line and image: the columns, their first cell, and their `input_row` in x."""
        a = self._a
        for line in loop(a.line_count):
            row = input_position(a, 1, self.row, 0) + a.line_places[2 * line + 1]
            for run in self._runs():
                plane = input_position(a, 0, run.plane, 0) + a.line_places[2 * line]
                pixel, width = input_row(a, plane, row)
                yield run, line * self.columns + run.done, run.image * a.x_pixels + pixel, width

    def place_pixels(self, table: Pointer, step: Value) -> None:
        """Note where each pixel is in y, or -1 if it is idle. The table needs a vector to spare."""
        a = self._a
        (planes, height, _), width = a.y_size, a.y_size[2] - a.idle
        for row in loop(self.rows):
            for run in self._runs():
                line = (run.image * planes + run.plane) * height + self.row + row
                count = minimum(width - run.column, a.band[1] - run.done)
                for at in loop(0, run.count, table.lanes):
                    places = iota("int64") * step + (line * width + run.column + at) * step
                    places = select(iota("int64") < count - at, places, -1)
                    (table + row * self.columns + run.done + at).store(places)

    def wish_input(self, wishes: Wishes) -> None:
        a, step = self._a, self._a.groups * self._a.channels
        for run, _, row, width in self.pieces():
            left = maximum(input_position(a, 2, run.column, 0), 0)
            right = minimum(input_position(a, 2, run.column + run.count - 1, a.window[2]), width)
            wishes.add(a.x + (row + left) * step, (right - left) * step)


class _Copier:
    """Makes cells of a group's channels. It copies whole vectors, and so writes too far."""

    def __init__(self, a: Any, word: str, group: Value) -> None:
        self._a, self._lanes = a, _WORDS * FOLDS[word]
        self._made_unsigned = (word, a.x.dtype) == ("uint8", "int8")
        self._lines = a.lines.view("int8" if word == "uint8" else "int16")
        self._pitch, self._length = a.pitch * FOLDS[word], a.window[2] * a.channels
        x, self._step = a.x.view("int16") if word == "bfloat16" else a.x, a.groups * a.channels
        self._x, self._end = x + group * a.channels, x + a.batch * a.x_pixels * self._step

    def _encode(self, values: Value) -> Value:
        stored = values.to(self._lines.dtype)
        return stored + -128 if self._made_unsigned else stored

    def can_read(self, pixel: Value) -> Value:
        """Whether whole vectors can be read of the pixels before this one."""
        return self._end - (self._x + pixel * self._step) >= self._lanes

    def copy_whole(self, cell: Value, pixel: Value, count: Value) -> None:
        """Cells that are each one piece of x."""
        last = (self._length - 1) & -self._lanes
        keep = lanes_below(self._length - last, self._lanes)
        for several in branch(last > 0):
            for at in loop(count):
                copy = self._lines + (cell + at) * self._pitch
                source = self._x + (pixel + at * self._a.stride[2]) * self._step
                for k in loop(0, last, self._lanes) if several else ():
                    (copy + k).store(self._encode((source + k).load(lanes=self._lanes)))
                tail = self._encode((source + last).load(lanes=self._lanes))
                (copy + last).store(select(keep, tail, 0))

    def copy_taps(self, cell: Value, row: Value, width: Value, left: Value) -> None:
        a, copy = self._a, self._lines + cell * self._pitch
        padding = splat(self._encode(a.x_zero[0] if "x_zero" in a else constant(0)), self._lanes)
        for tap in loop(a.window[2]):
            column = left + tap * a.dilation[2]
            source = self._x + (row + column) * self._step
            for inside in branch((column >= 0) & (column < width)):
                for k in loop(0, a.channels, self._lanes):
                    values = padding
                    if inside:
                        values = self._encode((source + k).load_before(self._end, self._lanes))
                    (copy + tap * a.channels + k).store(values)
        (copy + self._length).store(padding.like(0))


def unfold(a: Any, band: Band, word: str, group: Value) -> None:
    """Fill `a.lines`, which needs 32 words to spare, with cells that are `a.pitch` words apart.

    A cell ends in zeros, up to a multiple of 16 words or to the next cell. For VNNI and AMX, a
    signed x has 128 added.
    """
    copier = _Copier(a, word, group)
    for run, cell, row, width in band.pieces():
        left = input_position(a, 2, run.column, 0)
        first, stop = (minimum(maximum(at - run.column, 0), run.count) for at in a.whole_cells)
        reach = row + left + (stop - 1) * a.stride[2] + a.window[2]
        stop = select((width > 0) & (stop > first) & copier.can_read(reach), stop, first)
        for side in loop(2):  # From left to right, so that what is written too far is replaced.
            with when(side == 1):
                copier.copy_whole(cell + first, row + left + first * a.stride[2], stop - first)
            for at in loop(side * stop, select(side == 0, first, run.count)):
                copier.copy_taps(cell + at, row, width, left + at * a.stride[2])

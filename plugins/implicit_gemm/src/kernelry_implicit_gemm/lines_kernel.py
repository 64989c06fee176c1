"""Copies a band's lines out of channels-last x, as `lines.Bands` lays them out."""

from collections.abc import Iterator
from typing import Any

from kernelry.simd import Pointer, Value, branch, constant, iota, loop, minimum, select, splat
from kernelry.simd.dots import FOLDS
from kernelry.simd.memory import lanes_below
from kernelry.simd.windows import Run, input_position, input_row, runs

_WORDS = 16  # in one copy


class Band:
    def __init__(self, a: Any, number: Value) -> None:
        across, down = divmod(number, a.band_rows)
        self._a, self.row, self.column = a, down * a.band[0], across * a.band[1]
        self.rows = minimum(a.y_size[1] - self.row, a.band[0])
        self.columns = minimum(a.all_columns - self.column, a.band[1])
        self.pixels = self.rows * self.columns

    def runs(self) -> Iterator[Run]:
        """The columns of each image and plane."""
        return runs(self.column, self.columns, (self._a.y_size[0], 1, self._a.y_size[2]))

    def place_pixels(self, table: Pointer, step: Value) -> None:
        """Note where each pixel is in y. The table needs a vector to spare."""
        planes, height, width = self._a.y_size
        for row in loop(self.rows):
            for run in self.runs():
                line = (run.image * planes + run.plane) * height + self.row + row
                for at in loop(0, run.count, table.lanes):
                    places = iota("int64") * step + (line * width + run.column + at) * step
                    (table + row * self.columns + run.done + at).store(places)


class _Copier:
    """Makes words of the values of x. It copies whole vectors, and so writes too far."""

    def __init__(self, a: Any, word: str) -> None:
        self.lanes, self.stored = _WORDS * FOLDS[word], "int8" if word == "uint8" else "int16"
        self.x = a.x.view("int16") if word == "bfloat16" else a.x
        self._end = self.x + a.batch * a.x_pixels * a.groups * a.channels
        self._made_unsigned = (word, a.x.dtype) == ("uint8", "int8")
        self.padding = splat(
            self._encode(a.x_zero[0] if "x_zero" in a else constant(0)), self.lanes
        )

    def _encode(self, values: Value) -> Value:
        stored = values.to(self.stored)
        return stored + -128 if self._made_unsigned else stored

    def read(self, source: Pointer) -> Value:
        return self._encode(source.load_before(self._end, self.lanes))

    def copy_row(self, cell: Pointer, source: Pointer, length: Value, keep: Value) -> None:
        """`keep` is the mask of the last vector."""
        last = (length - 1) & -self.lanes
        for at in loop(0, last, self.lanes):
            (cell + at).store(self._encode((source + at).load(lanes=self.lanes)))
        (cell + last).store(select(keep, self.read(source + last), 0))

    def copy_tap(self, cell: Pointer, source: Pointer, length: Value, inside: Value) -> None:
        for is_inside in branch(inside):
            for at in loop(0, length, self.lanes):
                (cell + at).store(self.read(source + at) if is_inside else self.padding)


def unfold(a: Any, band: Band, word: str, first_channel: Value, channels: Value) -> None:
    """Fill `a.lines` with cells that are `a.pitch` words apart, and needs 32 words to spare.

    A cell has some channels for each tap in a row of the window, then zeros up to a multiple of 16
    words or to the next cell. For VNNI and AMX, a signed x has 128 added.
    """
    copier, step, taps = _Copier(a, word), a.groups * a.channels, a.window[2]
    lines, pitch, length = a.lines.view(copier.stored), a.pitch * FOLDS[word], taps * channels
    keep = lanes_below(((length - 1) & (copier.lanes - 1)) + 1, copier.lanes)
    contiguous = (taps == 1) | ((channels == step) & (a.dilation[2] == 1))
    for line in loop(a.line_count):
        for run in band.runs():
            plane = input_position(a, 0, run.plane, 0) + a.line_places[2 * line]
            top = input_position(a, 1, band.row, 0)
            row, width = input_row(a, plane, top + a.line_places[2 * line + 1])
            source = copier.x + (run.image * a.x_pixels + row) * step + first_channel
            last_whole = select(contiguous, width - taps, -1)
            for pixel in loop(run.count):
                cell = lines + (line * band.columns + run.done + pixel) * pitch
                left = input_position(a, 2, run.column + pixel, 0)
                for whole in branch((left >= 0) & (left <= last_whole)):
                    if whole:
                        copier.copy_row(cell, source + left * step, length, keep)
                        continue
                    for tap in loop(taps):
                        at = left + tap * a.dilation[2]
                        inside = (at >= 0) & (at < width)
                        copier.copy_tap(cell + tap * channels, source + at * step, channels, inside)
                    (cell + length).store(copier.padding.like(0))

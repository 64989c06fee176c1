"""Reads and writes runs of tiles in either layout, in staged code. Vectors hold channels."""

from collections.abc import Callable, Iterator
from typing import Any

import attrs

from kernelry.simd import Pointer, Value, Variable, branch, lane_masks, loop, minimum, select
from kernelry.simd.epilogue import finished
from kernelry.simd.memory import lanes_below, zeros
from kernelry.simd.prefetch import Wishes
from kernelry.simd.transpose import load_columns, some_of, transpose
from kernelry.simd.windows import lanes_within

Reads = Iterator[tuple[Value, Value, Callable[[Value], list[Value]]]]
"""For each tile and vector of channels: the tile, the channel, and how to load one of its rows."""

Rows = Callable[[Value, Value], Iterator[tuple[Value, list[Value]]]]
"""Given a tile and a channel, the number and the vectors of each row that is to be written."""


@attrs.frozen(eq=False)
class Box:
    """Where some tiles lie, side by side, in a tensor. What is outside of that reads as zeros."""

    data: Pointer
    size: tuple[Value, ...]
    all_channels: Value

    image: Value
    channel: Value
    channels: Value
    corner: tuple[Value, ...]
    step: tuple[Value, ...]
    """Between a tile's rows, and between its columns."""

    tiles: Value
    shape: tuple[int, ...]
    advance: int
    """The columns from one tile to the next."""

    @property
    def pixels(self) -> Value:
        return self.size[0] * self.size[1] * self.size[2]

    @property
    def span(self) -> Value:
        """The pixels from the first column to the last."""
        return ((self.tiles - 1) * self.advance + self.shape[1] - 1) * self.step[1] + 1

    def row(self, i: Value) -> tuple[Value, Value]:
        """The first pixel of one of the rows, and the tensor's width: zero if it is outside."""
        plane, row = self.corner[0], self.corner[1] + i * self.step[0]
        inside = (plane >= 0) & (plane < self.size[0]) & (row >= 0) & (row < self.size[1])
        pixel = (plane * self.size[1] + row) * self.size[2] + self.corner[2]
        return pixel, select(inside, self.size[2], 0)

    def within(self, axis: int) -> Value:
        """The rows (0) or columns (1) that are left before the tensor ends."""
        return (self.size[axis + 1] - self.corner[axis + 1] + self.step[axis] - 1) // self.step[
            axis
        ]


class ChannelsLast:
    """A pixel's channels are a vector already."""

    def _start(self, box: Box, pixel: Value) -> Pointer:
        return box.data + (box.image * box.pixels + pixel) * box.all_channels + box.channel

    def wish(self, wishes: Wishes, box: Box) -> None:
        """Whole rows at a time, unless most of their channels are not needed."""
        whole = 2 * box.channels > box.all_channels
        count = select(whole, box.span * box.all_channels, box.channels)
        for i in loop(box.shape[0]):
            for pixel in loop(select(whole, 1, box.span)):
                wishes.add(self._start(box, box.row(i)[0] + pixel), count)

    def read(self, a: Any, box: Box) -> Reads:
        step, columns = box.step[1], box.shape[1]
        for tile in loop(box.tiles):
            shift = tile * box.advance * step
            left = box.corner[2] + shift
            for c in loop(0, box.channels, box.data.lanes):

                def load_row(i: Value) -> list[Value]:
                    pixel, width = box.row(i)
                    start = self._start(box, pixel + shift) + c
                    vectors = [Variable(zeros()) for _ in range(columns)]
                    inside = (left >= 0) & (left + (columns - 1) * step < width)
                    # Masked loads are no slower, but some processors do not prefetch for them.
                    for plain in branch(inside & (box.channels - c >= box.data.lanes)):
                        for (mask,) in [(None,)] if plain else lane_masks(box.channels - c):
                            for j, vector in enumerate(vectors):
                                at, column = start + j * (step * box.all_channels), left + j * step
                                if not plain:
                                    at = at.where((column >= 0) & (column < width), a.zeros)
                                vector.value = at.load(mask)
                    return [vector.value for vector in vectors]

                yield tile, c, load_row

    def write(self, a: Any, box: Box, rows: Rows, activation: str | None) -> None:
        step, columns = box.step[1] * box.all_channels, box.within(1)
        for tile in loop(box.tiles):
            for c in loop(0, box.channels, box.data.lanes):
                for i, vectors in rows(tile, c):
                    row = self._start(box, box.row(i)[0]) + tile * box.advance * step + c
                    for (mask,) in lane_masks(box.channels - c):
                        for j, vector in some_of(vectors, columns - tile * box.advance):
                            at = row + j * step
                            at.store(finished(a, vector, at, mask, activation), mask)


class ChannelsFirst:
    """A run's rows pass through `a.strip`, transposed, for one vector of channels at a time."""

    def _start(self, box: Box, pixel: Value, c: Value) -> Pointer:
        return box.data + (box.image * box.all_channels + box.channel + c) * box.pixels + pixel

    def wish(self, wishes: Wishes, box: Box) -> None:
        for i in loop(box.shape[0]):
            for c in loop(box.channels):
                wishes.add(self._start(box, box.row(i)[0], c), box.span)

    def read(self, a: Any, box: Box) -> Reads:
        lanes = box.data.lanes
        for c in loop(0, box.channels, lanes):
            real = lanes_below(box.channels - c)
            for i in loop(box.shape[0]):
                (pixel, width), strip = box.row(i), a.strip + i * a.strip_step
                for at in loop(0, box.span, lanes):
                    source = self._start(box, pixel + at, c)
                    mask = lanes_within(box.corner[2] + at, width)
                    pixels = load_columns(source, box.pixels, box.channels - c, mask)
                    (strip + at * lanes).store_all(select(real, pixel, 0) for pixel in pixels)
            for tile in loop(box.tiles):

                def load_row(i: Value) -> list[Value]:
                    row = a.strip + i * a.strip_step + tile * box.advance * box.step[1] * lanes
                    return row.load_all(box.shape[1], box.step[1] * lanes)

                yield tile, c, load_row

    def write(self, a: Any, box: Box, rows: Rows, activation: str | None) -> None:
        """The columns must be neighbours."""
        lanes, columns = box.data.lanes, minimum(box.within(1), box.span)
        for c in loop(0, box.channels, lanes):
            for tile in loop(box.tiles):
                for i, vectors in rows(tile, c):
                    (a.strip + i * a.strip_step + tile * box.advance * lanes).store_all(vectors)
            for i in loop(minimum(box.within(0), box.shape[0])):
                for column in loop(0, columns, lanes):
                    strip = a.strip + i * a.strip_step + column * lanes
                    planes = transpose(strip.load_all(lanes))
                    row = self._start(box, box.row(i)[0] + column, c)
                    for (mask,) in lane_masks(columns - column):
                        for j, vector in some_of(planes, box.channels - c):
                            at = row + j * box.pixels
                            at.store(finished(a, vector, at, mask, activation), mask)

"""A batch of images, in either layout, as a matrix with a row for each pixel."""

from collections.abc import Iterator
from typing import Any

from kernelry.simd.control import branch
from kernelry.simd.forecast import Forecast
from kernelry.simd.matrices import copy_rows, fill_progression, pack_columns, pack_rows
from kernelry.simd.memory import Pointer
from kernelry.simd.values import Operand, Value, select
from kernelry.simd.windows import Run, input_position, runs


class Images:
    """From one channel on. `steps` are those of `planning.products.image_steps`."""

    def __init__(self, tensor: Pointer, steps: tuple[Value, ...], channel: Operand = 0) -> None:
        self.image_step, self.channel_step, self.pixel_step, self._even_pixels = steps
        self.start = tensor + channel * self.channel_step
        self.channels_last = self.channel_step == 1

    def offset(self, image: Value, pixel: Value) -> Value:
        return image * self.image_step + pixel * self.pixel_step

    def stretches(self, first: Value, count: Value) -> Iterator[tuple[Run, Value]]:
        """Cut a range of all images' pixels into evenly spaced ones, and give their offsets."""
        for run in runs(first, count, (1, 1, self._even_pixels)):
            yield run, self.offset(run.image, run.column)

    def list_offsets(self, table: Pointer, first: Value, count: Value) -> None:
        for run, offset in self.stretches(first, count):
            fill_progression(table + run.done, offset, self.pixel_step, run.count)

    def pack(
        self, panel: Pointer, first: Value, count: Value, channels: Value, vectors: int
    ) -> None:
        """Make a panel with a row for each of some pixels, and a column for each channel."""
        for run, offset in self.stretches(first, count):
            rows = panel + run.done * vectors * panel.lanes
            for last in branch(self.channels_last):
                step = self.pixel_step if last else self.channel_step
                copy = pack_rows if last else pack_columns
                copy(rows, self.start + offset, step, run.count, channels, vectors)

    def copy_to(self, other: "Images", first: Value, count: Value, channels: Value) -> None:
        """To the start of images that have the same layout."""
        for run, offset in self.stretches(first, count):
            copy = other.start + run.done * other.pixel_step
            step, *sizes = self._rows(run.count, channels)
            copy_rows(copy, other._rows(run.count, channels)[0], self.start + offset, step, *sizes)

    def foresee(self, forecast: Forecast, first: Value, count: Value, channels: Value) -> None:
        for run, offset in self.stretches(first, count):
            forecast.add(self.start + offset, *self._rows(run.count, channels))

    def _rows(self, pixels: Value, channels: Value) -> list[Value]:
        """The step, the count and the length of the contiguous rows that hold a stretch."""
        last, first = (self.pixel_step, pixels, channels), (self.channel_step, channels, pixels)
        return [select(self.channels_last, *pair) for pair in zip(last, first)]


def output_at(a: Any, axis: int, position: Value, tap: Value) -> tuple[Value, Value]:
    """The output whose tap is at a position of the input, and whether there is one."""
    output, rest = divmod(position - input_position(a, axis, 0, tap), a.stride[axis])
    return output, (rest == 0) & (output >= 0) & (output < a.y_size[axis])

"""Reads and writes runs of tiles in either layout, in staged code."""

from typing import Any

from kernelry.simd import Pointer, Value, Variable, branch, lane_masks, loop, minimum, select
from kernelry.simd.memory import lanes_below, zeros
from kernelry.simd.survey import Survey
from kernelry.simd.transpose import load_columns, some_of, transpose
from kernelry.simd.windows import Run, input_row, lanes_within
from kernelry_winograd.tiling import Tiling


class ChannelsLast(Tiling):
    """A pixel's channels are a vector already."""

    def read(self, a: Any, run: Run, block: Value, channels: Value, survey: Survey) -> None:
        top, first, _ = self.input_box(a, run)
        image = a.x + run.image * a.x_size[1] * a.x_size[2] * a.channels + block
        for tile in loop(run.count):
            left = first + tile * self.outputs[1]
            for c in loop(0, channels, self.lanes):

                def load_row(i: Value) -> list[Value]:
                    row, width = input_row(a, run.plane, top + i)
                    start = image + (row + left) * a.channels + c
                    vectors = [Variable(zeros()) for _ in range(self.inputs[1])]
                    for (mask,) in lane_masks(channels - c):
                        for inside in branch((left >= 0) & (left + len(vectors) <= width)):
                            for j, vector in enumerate(vectors):
                                at = start + j * a.channels
                                if not inside:
                                    at = at.where((left + j >= 0) & (left + j < width), a.zeros)
                                vector.value = at.load(mask)
                    return [vector.value for vector in vectors]

                self.transform_input(a, run, tile, block, c, load_row, survey)

    def write(self, a: Any, run: Run, products: Pointer, k: Value) -> None:
        pixel, rows, columns = self.output_box(a, run)
        corner = a.y + (run.image * a.y_size[1] * a.y_size[2] + pixel) * a.filters + k
        for tile in loop(run.count):
            left = tile * self.outputs[1]
            for lane in loop(0, minimum(a.filters - k, self.vectors * self.lanes), self.lanes):
                filters = a.filters - k - lane

                def store_row(i: Value, vectors: list[Value]) -> None:
                    row = corner + (i * a.y_size[2] + left) * a.filters + lane
                    for (mask,) in lane_masks(filters):
                        for j, vector in some_of(vectors, columns - left):
                            (row + j * a.filters).store(vector, mask)

                bias = (a.bias + k + lane).load(lanes_below(filters))
                self.transform_output(
                    products + self.product_offset(run.done + tile, lane), bias, rows, store_row
                )


class ChannelsFirst(Tiling):
    """A run's rows pass through `a.strip`, transposed, for one vector of channels at a time."""

    def read(self, a: Any, run: Run, block: Value, channels: Value, survey: Survey) -> None:
        (top, left, columns), lanes = self.input_box(a, run), self.lanes
        plane = a.x_size[1] * a.x_size[2]
        for c in loop(0, channels, lanes):
            real = lanes_below(channels - c)
            for i in loop(self.inputs[0]):
                row, width = input_row(a, run.plane, top + i)
                source = a.x + (run.image * a.channels + block + c) * plane + row + left
                for at in loop(0, columns, lanes):
                    mask, strip = lanes_within(left + at, width), a.strip + i * a.strip_step
                    pixels = load_columns(source + at, plane, channels - c, mask)
                    (strip + at * lanes).store_all(select(real, pixel, 0) for pixel in pixels)
            for tile in loop(run.count):

                def load_row(i: Value) -> list[Value]:
                    row = a.strip + i * a.strip_step + tile * self.outputs[1] * lanes
                    return row.load_all(self.inputs[1])

                self.transform_input(a, run, tile, block, c, load_row, survey)

    def write(self, a: Any, run: Run, products: Pointer, k: Value) -> None:
        (pixel, rows, columns), lanes = self.output_box(a, run), self.lanes
        plane = a.y_size[1] * a.y_size[2]
        for lane in loop(0, minimum(a.filters - k, self.vectors * lanes), lanes):
            filters = a.filters - k - lane
            bias = (a.bias + k + lane).load(lanes_below(filters))
            for tile in loop(run.count):

                def store_row(i: Value, vectors: list[Value]) -> None:
                    row = a.strip + i * a.strip_step + tile * self.outputs[1] * lanes
                    row.store_all(vectors)

                self.transform_output(
                    products + self.product_offset(run.done + tile, lane), bias, rows, store_row
                )
            corner = a.y + (run.image * a.filters + k + lane) * plane + pixel
            for i in loop(rows):
                for at in loop(0, columns, lanes):
                    strip = a.strip + i * a.strip_step + at * lanes
                    planes = transpose(strip.load_all(lanes))
                    for (mask,) in lane_masks(columns - at):
                        for j, vector in some_of(planes, filters):
                            (corner + j * plane + i * a.y_size[2] + at).store(vector, mask)

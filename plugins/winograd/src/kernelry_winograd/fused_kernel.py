"""Transforms a block of tiles, multiplies it by each panel of weights and transforms it back.

Vectors hold channels. Where the images have channels first, each run of tiles passes through
a strip, which has the rows of that run for one vector of channels, transposed.
"""

import math
from collections.abc import Callable
from typing import Any

import attrs

from kernelry.runtime.target import Target
from kernelry.simd import (
    KernelFunction,
    Pointer,
    Tile,
    Value,
    activate,
    branch,
    loop,
    minimum,
    row_tiles,
    select,
    stack,
    staged,
)
from kernelry.simd.memory import lane_masks, lanes_below
from kernelry.simd.panels import block_and_split, share
from kernelry.simd.survey import Survey
from kernelry.simd.tile import Prefetcher
from kernelry.simd.transpose import load_columns, store_some, transpose
from kernelry.simd.windows import Run, input_row, lanes_within, runs
from kernelry_winograd.arithmetic import apply_by_columns, apply_by_rows
from kernelry_winograd.transforms import transforms


@attrs.frozen
class Stages:
    """The staged parts of one kernel. Pairs are (height, width)."""

    lanes: int
    outputs: tuple[int, int]
    window: tuple[int, int]
    rows: int
    vectors: int
    channels_last: bool
    activation: str | None

    @property
    def inputs(self) -> tuple[int, ...]:
        return tuple(count + taps - 1 for count, taps in zip(self.outputs, self.window))

    @property
    def points(self) -> int:
        return math.prod(self.inputs)

    @property
    def tile_step(self) -> int:
        """In `a.products`, which is [tile][vector][point]: one vector more spreads the cache sets."""
        return (self.vectors * self.points + 1) * self.lanes

    def transform_input(
        self, a: Any, load_row: Callable[[Value], list[Value]], spectrum: Pointer, survey: Survey
    ) -> None:
        (height, width), plane = self.inputs, a.spectra_steps[0]
        down, across = map(transforms, self.outputs, self.window)
        half = stack(self.points * self.lanes)
        for i in loop(height):
            row = apply_by_rows(across.inputs, [survey.see(vector) for vector in load_row(i)])
            for j, vector in enumerate(row):
                (half + (i + j * height) * self.lanes).store(vector)
        for j in loop(width):
            column = [(half + (j * height + i) * self.lanes).load() for i in range(height)]
            for i, vector in enumerate(apply_by_rows(down.inputs, column)):
                (spectrum + (j + i * width) * plane).store(vector)

    def transform_output(
        self,
        products: Pointer,
        bias: Value,
        rows: Value,
        store_row: Callable[[Value, list[Value]], None],
    ) -> None:
        height, width = self.inputs
        down, across = map(transforms, self.outputs, self.window)
        half = stack(self.points * self.lanes)
        for j in loop(width):
            column = [(products + (j + i * width) * self.lanes).load() for i in range(height)]
            for i, vector in enumerate(apply_by_columns(down.outputs, column)):
                (half + (j + i * width) * self.lanes).store(vector)
        for i in loop(rows):
            row = [(half + (i * width + j) * self.lanes).load() for j in range(width)]
            row = apply_by_columns(across.outputs, row)
            store_row(i, [activate(vector + bias, self.activation) for vector in row])

    def corner(self, a: Any, run: Run) -> tuple[Value, Value]:
        """The first input of a run of tiles."""
        return run.row * self.outputs[0] - a.before[1], run.column * self.outputs[1] - a.before[2]

    def read_pixels(self, a: Any, run: Run, survey: Survey) -> None:
        top, left = self.corner(a, run)
        image = a.x + run.image * a.x_size[1] * a.x_size[2] * a.channels
        for tile in loop(run.count):
            columns = [left + tile * self.outputs[1] + j for j in range(self.inputs[1])]
            inside = [(column >= 0) & (column < a.x_size[2]) for column in columns]
            for c in loop(0, a.channels, self.lanes):
                for (mask,) in lane_masks(a.channels - c):

                    def load_row(i: Value) -> list[Value]:
                        row, width = input_row(a, run.plane, top + i)
                        return [
                            (image + (row + column) * a.channels + c)
                            .where(valid & (width > 0), a.zeros)
                            .load(mask)
                            for column, valid in zip(columns, inside)
                        ]

                    spectrum = a.spectra + (run.done + tile) * a.spectra_steps[1] + c
                    self.transform_input(a, load_row, spectrum, survey)

    def read_planes(self, a: Any, run: Run, survey: Survey) -> None:
        (top, left), lanes, plane = self.corner(a, run), self.lanes, a.x_size[1] * a.x_size[2]
        for c in loop(0, a.channels, lanes):
            real = lanes_below(a.channels - c)
            for i in loop(self.inputs[0]):
                row, width = input_row(a, run.plane, top + i)
                source = a.x + (run.image * a.channels + c) * plane + row + left
                for at in loop(0, run.count * self.outputs[1] + self.window[1] - 1, lanes):
                    mask = lanes_within(left + at, width)
                    for j, pixel in enumerate(
                        load_columns(source + at, plane, a.channels - c, mask)
                    ):
                        (a.strip + i * a.strip_step + (at + j) * lanes).store(
                            select(real, pixel, 0)
                        )
            for tile in loop(run.count):
                first = a.strip + tile * self.outputs[1] * lanes

                def load_row(i: Value) -> list[Value]:
                    row = first + i * a.strip_step
                    return [(row + j * lanes).load() for j in range(self.inputs[1])]

                spectrum = a.spectra + (run.done + tile) * a.spectra_steps[1] + c
                self.transform_input(a, load_row, spectrum, survey)

    def multiply(self, a: Any, panel: Value, count: Value) -> None:
        width, (plane, row) = self.vectors * self.lanes, a.spectra_steps
        tiles = (count + self.rows - 1) // self.rows
        for point in loop(self.points):
            weights = a.packed + (panel * self.points + point) * a.channels * width
            ahead = Prefetcher(weights + a.channels * width, width, tiles, lines=2)
            for some in row_tiles(count, self.rows):
                tile = Tile(len(some), self.vectors)
                spectra = [a.spectra + point * plane + at * row for at in some]
                tile.add_products(spectra, weights, a.channels, ahead)
                products = [a.products + at * self.tile_step + point * self.lanes for at in some]
                tile.store(products, self.points * self.lanes)

    def products_of(self, a: Any, tile: Value, lane: Value) -> Pointer:
        return a.products + tile * self.tile_step + lane * self.points

    def write_pixels(self, a: Any, run: Run, k: Value) -> None:
        top, rows = self.output_rows(a, run)
        for tile in loop(run.count):
            left = (run.column + tile) * self.outputs[1]
            corner = a.y + ((run.image * a.y_size[1] + top) * a.y_size[2] + left) * a.filters + k
            for lane in loop(0, minimum(a.filters - k, self.vectors * self.lanes), self.lanes):
                for (mask,) in lane_masks(a.filters - k - lane):

                    def store_row(i: Value, vectors: list[Value]) -> None:
                        row = corner + i * a.y_size[2] * a.filters + lane
                        store_some(
                            vectors,
                            a.y_size[2] - left,
                            lambda j, vector: (row + j * a.filters).store(vector, mask),
                        )

                    products = self.products_of(a, run.done + tile, lane)
                    self.transform_output(products, (a.bias + k + lane).load(mask), rows, store_row)

    def write_planes(self, a: Any, run: Run, k: Value) -> None:
        (top, rows), lanes, plane = self.output_rows(a, run), self.lanes, a.y_size[1] * a.y_size[2]
        left = run.column * self.outputs[1]
        columns = minimum(a.y_size[2] - left, run.count * self.outputs[1])
        for lane in loop(0, minimum(a.filters - k, self.vectors * lanes), lanes):
            filters = a.filters - k - lane
            bias = (a.bias + k + lane).load(lanes_below(filters))
            for tile in loop(run.count):

                def store_row(i: Value, vectors: list[Value]) -> None:
                    row = a.strip + i * a.strip_step + tile * self.outputs[1] * lanes
                    for j, vector in enumerate(vectors):
                        (row + j * lanes).store(vector)

                self.transform_output(
                    self.products_of(a, run.done + tile, lane), bias, rows, store_row
                )
            corner = a.y + (run.image * a.filters + k + lane) * plane + top * a.y_size[2] + left
            for i in loop(rows):
                for at in loop(0, columns, lanes):
                    pixels = a.strip + i * a.strip_step + at * lanes
                    planes = transpose([(pixels + j * lanes).load() for j in range(lanes)])
                    row = corner + i * a.y_size[2] + at
                    for (mask,) in lane_masks(columns - at):
                        store_some(
                            planes, filters, lambda j, vector: (row + j * plane).store(vector, mask)
                        )

    def output_rows(self, a: Any, run: Run) -> tuple[Value, Value]:
        top = run.row * self.outputs[0]
        return top, minimum(a.y_size[1] - top, self.outputs[0])


def fused_kernel(target: Target, **options: Any) -> KernelFunction:
    stages = Stages(target.lanes, **options)
    read = stages.read_pixels if stages.channels_last else stages.read_planes
    write = stages.write_pixels if stages.channels_last else stages.write_planes
    overlaps = math.prod(-(-size // step) for size, step in zip(stages.inputs, stages.outputs))

    @staged
    def convolve(a: Any, task: Value) -> None:
        block, split = block_and_split(a, task)
        first, count = share(a.tiles, block, a.blocks)
        for hopeless in branch(a.unfit_weights[0] != 0):
            if hopeless:
                a.unfit[0] = 1
                continue
            survey = Survey()
            for run in runs(first, count, a.grid):
                read(a, run, survey)
            survey.report(a.tally, split == 0, a.blocks * a.splits, overlaps, a.unfit)
            first_panel, panels = share(a.panels, split, a.splits)
            for panel in loop(first_panel, first_panel + panels):
                stages.multiply(a, panel, count)
                for run in runs(first, count, a.grid):
                    write(a, run, panel * stages.vectors * stages.lanes)

    return lambda a, task, thread: convolve(a, task)

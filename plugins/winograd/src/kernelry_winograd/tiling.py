"""One tile's way into the transformed domain and back, in staged code. Vectors hold channels."""

import math
from collections.abc import Callable
from typing import Any

import attrs

from kernelry.simd import Pointer, Value, activate, loop, minimum, stack
from kernelry.simd.survey import Survey
from kernelry.simd.windows import Run
from kernelry_winograd.arithmetic import apply_by_columns, apply_by_rows
from kernelry_winograd.transforms import transforms


@attrs.frozen
class Tiling:
    """Pairs are (height, width)."""

    lanes: int
    outputs: tuple[int, int]
    window: tuple[int, int]
    vectors: int
    activation: str | None

    @property
    def inputs(self) -> tuple[int, ...]:
        return tuple(count + taps - 1 for count, taps in zip(self.outputs, self.window))

    @property
    def points(self) -> int:
        return math.prod(self.inputs)

    def input_box(self, a: Any, run: Run) -> tuple[Value, Value, Value]:
        """The top, the left and the width of what a run of tiles reads, padding included."""
        top = run.row * self.outputs[0] - a.before[1]
        left = run.column * self.outputs[1] - a.before[2]
        return top, left, run.count * self.outputs[1] + self.window[1] - 1

    def output_box(self, a: Any, run: Run) -> tuple[Value, Value, Value]:
        """The first pixel in its image, the rows and the columns that a run of tiles writes."""
        top, left = run.row * self.outputs[0], run.column * self.outputs[1]
        rows = minimum(a.y_size[1] - top, self.outputs[0])
        return (
            top * a.y_size[2] + left,
            rows,
            minimum(a.y_size[2] - left, run.count * self.outputs[1]),
        )

    def product_offset(self, tile: Value, lane: Value | int = 0) -> Value:
        """A panel's products are [tile][vector][point]. A spare vector spreads the cache sets."""
        return tile * ((self.vectors * self.points + 1) * self.lanes) + lane * self.points

    def transform_input(
        self,
        a: Any,
        run: Run,
        tile: Value,
        block: Value,
        c: Value,
        load_row: Callable[[Value], list[Value]],
        survey: Survey,
    ) -> None:
        """Into `a.spectra`, which is [point][tile][channel of the block]."""
        (height, width), (plane, step), lanes = self.inputs, a.spectra_steps, self.lanes
        down, across = map(transforms, self.outputs, self.window)
        half, spectrum = stack(self.points * lanes), a.spectra + (run.done + tile) * step + c
        place = (run.image * a.grid[1] + run.row) * a.grid[2] + run.column + tile
        number = place * a.channels + block + c
        for i in loop(height):
            row = load_row(i)
            survey.see(row, number * height + i)
            (half + i * lanes).store_all(apply_by_rows(across.inputs, row), height * lanes)
        for j in loop(width):
            column = (half + j * height * lanes).load_all(height)
            (spectrum + j * plane).store_all(apply_by_rows(down.inputs, column), width * plane)

    def transform_output(
        self,
        products: Pointer,
        bias: Value,
        rows: Value,
        store_row: Callable[[Value, list[Value]], None],
    ) -> None:
        (height, width), lanes = self.inputs, self.lanes
        down, across = map(transforms, self.outputs, self.window)
        half = stack(self.points * lanes)
        for j in loop(width):
            column = (products + j * lanes).load_all(height, width * lanes)
            (half + j * lanes).store_all(apply_by_columns(down.outputs, column), width * lanes)
        for i in loop(rows):
            row = apply_by_columns(across.outputs, (half + i * width * lanes).load_all(width))
            store_row(i, [activate(vector + bias, self.activation) for vector in row])

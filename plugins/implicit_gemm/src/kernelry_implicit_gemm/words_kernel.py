"""Multiplies a band's lines by panels of words, in vector registers or on the matrix unit."""

import operator
from collections.abc import Callable, Sequence
from typing import Any

import attrs

from kernelry.runtime.target import Target
from kernelry.simd import (
    KernelFunction,
    Pointer,
    Tile,
    Value,
    Variable,
    branch,
    constant,
    loop,
    minimum,
    outlined,
    row_tiles,
    select,
    splat,
    stack,
    staged,
    when,
)
from kernelry.simd.dots import dot
from kernelry.simd.matrix import SIDE, MatrixTile, MatrixUnit
from kernelry.simd.memory import lanes_below, zeros
from kernelry.simd.panels import block_and_split, share
from kernelry.simd.prefetch import PanelPrefetcher
from kernelry.simd.tile import column_filters
from kernelry.simd.windows import runs
from kernelry_implicit_gemm.lines_kernel import Band, unfold


@attrs.frozen(eq=False)
class Cells:
    """The left side of the product: the lines of a band, or x itself."""

    first: Pointer
    pitch: Value
    columns: Value
    pixels: Value

    def of(self, a: Any, segment: Value, pixel: Value) -> Pointer:
        """A segment is a row of the window."""
        return self.first + a.first_lines[segment] * self.columns * self.pitch + pixel * self.pitch


def _sum_windows(a: Any, cells: Cells) -> None:
    """Fill `a.window_sums` with the sum of each pixel's unsigned bytes."""
    ones = splat(constant(0x1_0001, "int32"))
    for pixel in loop(cells.pixels):
        total = Variable(zeros())
        for segment in loop(a.segments):
            for at in loop(0, a.steps, cells.first.lanes):
                words = (cells.of(a, segment, pixel) + at).load(lanes_below(a.steps - at))
                pairs = (words & 0xFF_00FF) + (words >> 8 & 0xFF_00FF)
                total.value = dot("int16", total.value, pairs, ones)
        a.window_sums[pixel] = total.value.reduce(operator.add)


class Panel:
    def __init__(self, a: Any, number: Value, width: int, activation: str | None) -> None:
        self._a, self._number, self._width, self._activation = a, number, width, activation
        self._column = number % a.panels * width
        self._k = number // a.panels * a.filters + self._column

    def words(self, segment: Value) -> Pointer:
        a = self._a
        return a.packed + (self._number * a.segments + segment) * a.steps * self._width

    def targets(self, pixels: Sequence[Value]) -> list[Pointer]:
        return [self._a.y + self._k + self._a.places[pixel] for pixel in pixels]

    def finish(self, tile: Tile, pixels: Sequence[Value]) -> None:
        a = self._a
        if "left_zero" in a:
            for pixel, sums in zip(pixels, tile.sums):
                w_zeros = (a.left_zero + self._number * self._width).load_all(len(sums))
                for total, w_zero in zip(sums, w_zeros):
                    total.value -= w_zero * a.window_sums[pixel]
        columns, filters = a.filters - self._column, column_filters(self._k)
        tile.finish(a, self.targets(pixels), columns, filters, self._activation)


def _convolve(
    a: Any, task: Value, word: str, overhang: int, multiply: Callable[[Any, Cells, Value], None]
) -> None:
    """`multiply` takes one panel, and may read so many cells after the band's."""
    block, split = block_and_split(a, task)
    band, step = Band(a, block), a.groups * a.channels
    band.place_pixels(a.places, a.groups * a.filters)
    in_place = (a.in_place != 0) & (band.column + band.columns + overhang <= a.all_columns)
    pitch = select(in_place, step * a.x.itemsize // 4, a.pitch)

    def copy_lines(a: Any, block: Value, group: Value) -> None:
        unfold(a, Band(a, block), word, group * a.channels, a.channels)

    def multiply_panel(a: Any, panel: Value, *cells: Any) -> None:
        multiply(a, Cells(*cells), panel)

    for run in runs(*share(a.groups * a.panels, split, a.splits), (1, 1, a.panels)):
        with when(~in_place):
            outlined(copy_lines, a, block, run.image)
        x = (a.x + band.column * step + run.image * a.channels).view("int32")
        cells = x.where(in_place, a.lines), pitch, band.columns, band.pixels
        if "left_zero" in a:
            _sum_windows(a, Cells(*cells))
        for panel in loop(run.column, run.column + run.count):
            outlined(multiply_panel, a, run.image * a.panels + panel, *cells)


def dot_kernel(
    target: Target, *, word: str, rows: int, vectors: int, activation: str | None
) -> KernelFunction:
    width = vectors * target.lanes

    def multiply(a: Any, cells: Cells, number: Value) -> None:
        panel = Panel(a, number, width, activation)
        ahead = PanelPrefetcher(panel.words(a.segments), width, (cells.pixels + rows - 1) // rows)
        for pixels in row_tiles(cells.pixels, rows):
            tile = Tile(len(pixels), vectors, word)
            tile.expect(panel.targets(pixels))
            for segment in loop(a.segments):
                starts = [cells.of(a, segment, pixel) for pixel in pixels]
                tile.add_products(starts, panel.words(segment), a.steps, ahead)
            panel.finish(tile, pixels)

    @staged
    def convolve(a: Any, task: Value) -> None:
        _convolve(a, task, word, 0, multiply)

    return lambda a, task, thread: convolve(a, task)


def matrix_kernel(
    target: Target,
    *,
    word: str,
    vectors: int,
    activation: str | None,
    unit: MatrixUnit = MatrixUnit(),  # noqa: B008
) -> KernelFunction:
    """The rows of a tile that overhang the band are never stored, and do not touch the others."""
    width, height = vectors * target.lanes, 2 * SIDE

    def multiply(a: Any, cells: Cells, number: Value) -> None:
        panel, sums = Panel(a, number, width, activation), stack(height * width)
        rounds = a.segments * a.steps // SIDE
        next_panel, fetched = panel.words(a.segments), Variable(0)
        fetches = (width - 1) // ((cells.pixels + height - 1) // height) + 1
        pace, finished = (height + rounds - 1) // rounds, Variable(0)

        def finish_up_to(stop: Value) -> None:
            for pixel in loop(finished.value, stop):
                row = Tile(1, vectors)
                for total, vector in zip(
                    row.sums[0], (sums + (pixel & height - 1) * width).load_all(vectors)
                ):
                    total.value = vector
                row.expect(panel.targets([minimum(pixel + height, cells.pixels - 1)]))
                panel.finish(row, [pixel])
            finished.value = stop

        for first in loop(0, cells.pixels, height):

            def meanwhile() -> None:
                """Finish some rows of the last tile, and fetch some of the next panel."""
                finish_up_to(minimum(finished.value + pace, first))
                for _ in loop(fetches):
                    (next_panel + fetched.value).prefetch(2)
                    fetched.value += next_panel.line

            for tall in branch(cells.pixels - first > SIDE):
                tile = MatrixTile(unit, word, 2 if tall else 1, width // SIDE)
                tile.clear()
                for segment in loop(a.segments):
                    start, words = cells.of(a, segment, first), panel.words(segment)
                    tile.add_products(start, cells.pitch, words, width, a.steps, meanwhile)
                tile.store(sums, width)
        finish_up_to(cells.pixels)

    @staged
    def convolve(a: Any, task: Value) -> None:
        with unit.claimed():
            _convolve(a, task, word, SIDE - 1, multiply)

    return lambda a, task, thread: convolve(a, task)

"""The loops of a task that multiplies a band's lines by panels of words."""

import operator
from collections.abc import Callable
from typing import Any

import attrs

from kernelry.simd import Pointer, Value, Variable, constant, loop, outlined, select, splat, when
from kernelry.simd.dots import dot
from kernelry.simd.memory import lanes_below, zeros
from kernelry.simd.panels import block_and_split, share
from kernelry.simd.prefetch import Wishes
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
    def __init__(self, a: Any, number: Value, width: int) -> None:
        self._a, self._first = a, number * width
        self._pitch, column = a.steps * width, number % a.panels * width
        self.k, self.filters = number // a.panels * a.filters + column, a.filters - column

    def words(self, segment: Value) -> Pointer:
        a = self._a
        return a.packed + self._first * a.segments * a.steps + segment * self._pitch

    @property
    def w_zeros(self) -> Pointer | None:
        """The packed weights' zero points, if any. Sums must lose them times the windows'."""
        return self._a.left_zero + self._first if "left_zero" in self._a else None


def convolve_band(
    a: Any,
    task: Value,
    word: str,
    multiply: Callable[[Any, Cells, Value], None],
    fetches: Callable[[Value], Value],
    overhang: int = 0,
) -> None:
    """`multiply` takes one panel, and may read so many cells after the band's. For a count of
    pixels, `fetches` says how often it fetches wishes."""
    block, split = block_and_split(a, task)
    band, step = Band(a, block), a.groups * a.channels
    first_panel, panels = share(a.groups * a.panels, split, a.splits)
    in_place = (a.in_place != 0) & (band.column + band.columns + overhang <= a.all_columns)
    pitch = select(in_place, step * a.x.itemsize // 4, a.pitch)

    def copy_lines(a: Any, block: Value, group: Value) -> None:
        unfold(a, Band(a, block), word, group)

    def multiply_panel(a: Any, panel: Value, *cells: Any) -> None:
        multiply(a, Cells(*cells), panel)

    with when(band.pixels > 0):
        band.place_pixels(a.places, a.groups * a.filters)
        with Wishes(a).renew(panels * fetches(band.pixels)):
            Band(a, block + 1).wish_input(Wishes(a))
        for run in runs(first_panel, panels, (1, 1, a.panels)):
            with when(~in_place):
                outlined(copy_lines, a, block, run.image)
            x = (a.x + band.column * step + run.image * a.channels).view("int32")
            cells = x.where(in_place, a.lines), pitch, band.columns, band.pixels
            if "left_zero" in a:
                _sum_windows(a, Cells(*cells))
            for panel in loop(run.column, run.column + run.count):
                outlined(multiply_panel, a, run.image * a.panels + panel, *cells)

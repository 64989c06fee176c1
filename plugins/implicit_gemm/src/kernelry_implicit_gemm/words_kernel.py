"""Multiplies a band's lines by a panel of words, in vector registers or on the matrix unit."""

from typing import Any

from kernelry.runtime.target import Target
from kernelry.simd import (
    KernelFunction,
    Tile,
    Value,
    Variable,
    branch,
    loop,
    minimum,
    row_tiles,
    stack,
    staged,
    when,
)
from kernelry.simd.epilogue import finished
from kernelry.simd.matrix import HARDWARE, SIDE, MatrixTile, MatrixUnit
from kernelry.simd.memory import lanes_below
from kernelry.simd.prefetch import PanelPrefetcher, Wishes
from kernelry.simd.tile import column_filters
from kernelry_implicit_gemm.bands_kernel import Cells, Panel, convolve_band

_HEIGHT = 2 * SIDE


def dot_kernel(
    target: Target, *, word: str, rows: int, vectors: int, activation: str | None
) -> KernelFunction:
    width = vectors * target.lanes

    def tiles(pixels: Value) -> Value:
        return (pixels + rows - 1) // rows

    def multiply(a: Any, cells: Cells, number: Value) -> None:
        panel = Panel(a, number, width)
        ahead = PanelPrefetcher(panel.words(a.segments), width, tiles(cells.pixels))
        for pixels in row_tiles(cells.pixels, rows):
            Wishes(a).fetch()
            tile = Tile(len(pixels), vectors, word)
            targets = [a.y + panel.k + a.places[pixel] for pixel in pixels]
            tile.expect(targets)
            for segment in loop(a.segments):
                starts = [cells.of(a, segment, pixel) for pixel in pixels]
                tile.add_products(starts, panel.words(segment), a.steps, ahead)
            if panel.w_zeros:
                for pixel, sums in zip(pixels, tile.sums):
                    for total, w_zero in zip(sums, panel.w_zeros.load_all(vectors)):
                        total.value -= w_zero * a.window_sums[pixel]
            tile.finish(a, targets, panel.filters, column_filters(panel.k), activation)

    @staged
    def convolve(a: Any, task: Value) -> None:
        convolve_band(a, task, word, multiply, tiles)

    return lambda a, task, thread: convolve(a, task)


class _Backlog:
    """The sums of the matrix unit's last tile, which go to y while it makes the next."""

    def __init__(self, a: Any, panel: Panel, width: int, activation: str | None) -> None:
        self._a, self._panel, self._width, self._activation = a, panel, width, activation
        self.sums, self.done = stack(_HEIGHT * width), Variable(0)
        self._mask = mask = lanes_below(panel.filters, width)
        self._bias = (a.bias + panel.k).load(mask)
        self._scale = (a.scale + panel.k).load(mask) if "scale" in a else self._bias

    def finish(self, stop: Value) -> None:
        """The pixels before this one."""
        a, panel, width, mask = self._a, self._panel, self._width, self._mask
        for pixel in loop(self.done.value, stop):
            (a.y + panel.k + a.places[pixel + _HEIGHT]).prefetch()
            with when((place := a.places[pixel]) >= 0):
                total = (self.sums + (pixel & _HEIGHT - 1) * width).load(lanes=width) + self._bias
                if panel.w_zeros:
                    total -= panel.w_zeros.load(lanes=width) * a.window_sums[pixel]
                y = a.y + panel.k + place
                y.store(finished(a, total, y, mask, self._activation, lambda _: self._scale), mask)
        self.done.value = stop


def matrix_kernel(
    target: Target,
    *,
    word: str,
    vectors: int,
    activation: str | None,
    unit: MatrixUnit = HARDWARE,
) -> KernelFunction:
    """Rows of a tile that overhang the band may hold anything: they touch no other row's sums."""
    width = vectors * target.lanes

    def tiles(pixels: Value) -> Value:
        return (pixels + _HEIGHT - 1) // _HEIGHT

    def rounds(a: Any) -> Value:
        return a.segments * a.steps // SIDE

    def multiply(a: Any, cells: Cells, number: Value) -> None:
        panel = Panel(a, number, width)
        backlog, pace = _Backlog(a, panel, width, activation), (_HEIGHT - 1) // rounds(a) + 1
        next_panel, fetched = panel.words(a.segments), Variable(0)
        lines = (width - 1) // tiles(cells.pixels) + 1
        for first in loop(0, cells.pixels, _HEIGHT):

            def meanwhile(_: Value) -> None:
                backlog.finish(minimum(backlog.done.value + pace, first))
                Wishes(a).fetch()
                for _ in loop(lines):
                    (next_panel + fetched.value).prefetch(2)
                    fetched.value += next_panel.line

            for tall in branch(cells.pixels - first > SIDE):
                tile = MatrixTile(unit, word, 2 if tall else 1, width // SIDE)
                tile.clear()
                for segment in loop(a.segments):
                    start, words = cells.of(a, segment, first), panel.words(segment)
                    tile.add_products(start, cells.pitch, words, width, a.steps, meanwhile)
                tile.store(backlog.sums, width)
        backlog.finish(cells.pixels)

    @staged
    def convolve(a: Any, task: Value) -> None:
        with unit.claimed():
            convolve_band(a, task, word, multiply, lambda n: tiles(n) * rounds(a), SIDE - 1)

    return lambda a, task, thread: convolve(a, task)

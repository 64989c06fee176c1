"""Cuts the output into bands, and says which lines of x each needs.

The output is seen as rows of all images and planes side by side. For a band of those, a line is one
row of x with a cell for each column, which holds a row of that column's window. So the left side of
the product has one pitch, whatever the geometry, and the rows of a window share their lines.

Cells may also overlap, so that each pixel is copied once. A cell then has only the taps up to the
next cell's first, and after each row of outputs come some idle columns, whose sums are dropped.
"""

import itertools
from typing import Any

import attrs

from kernelry.planning.costs import ceil_div, even_block
from kernelry.planning.geometry import Geometry
from kernelry.solvers import table

_FEWEST_ROWS = 6  # With fewer, most lines would be copied for two bands.


@attrs.frozen
class Bands:
    g: Geometry
    """With the taps of a cell, and with the idle columns."""

    idle: int
    rows: int
    columns: int

    @classmethod
    def of(cls, g: Geometry, overlap: bool, pixels: int, most_cells: int, unit: int) -> "Bands":
        """Of about so many pixels. Bands of one row hold a multiple of `unit` if they can."""
        idle = idle_columns(g) if overlap else 0
        sheets, height, width = g.batch * g.y_size[0], g.y_size[1], g.y_size[2] + idle
        window = *g.window[:2], g.stride[2] if overlap else g.window[2]
        g = attrs.evolve(g, window=window, y_size=(*g.y_size[:2], width))
        while True:
            fewest = min(_FEWEST_ROWS, ceil_div(pixels, 8)) if g.window[1] > g.fresh_rows else 1
            rows = even_block(height, max(pixels // width, fewest))
            if rows == 1 and pixels >= 2 * unit + idle:
                most = (pixels - idle) // unit
                columns = unit * even_block(ceil_div(sheets * width, unit), most)
            elif pixels // rows >= width:
                columns = width * even_block(sheets, pixels // rows // width)
            else:
                columns = even_block(width, pixels // rows)
            bands = cls(g, idle, rows, columns)
            if bands.cells <= most_cells or pixels == 1:
                return bands
            pixels = max(pixels * 2 // 3, 1)

    @property
    def all_columns(self) -> int:
        return self.g.batch * self.g.y_size[0] * self.g.y_size[2]

    @property
    def count(self) -> int:
        return ceil_div(self.g.y_size[1], self.rows) * ceil_div(self.all_columns, self.columns)

    @property
    def pixels(self) -> int:
        """In a band, at most."""
        return self.rows * (self.columns + self.idle)

    @property
    def cells(self) -> int:
        """In all lines of a band, at most."""
        g = self.g
        phases, gap = g.fresh_rows, g.fresh_rows * g.dilation[1] // g.stride[1]
        lines = phases * self.rows + (g.window[1] - phases) * min(gap, self.rows)
        return g.window[0] * lines * (self.columns + self.idle)

    @property
    def contiguous(self) -> bool:
        """Whether a cell is one piece of x, unless it has padding."""
        return self.g.window[2] == 1 or self.g.groups == self.g.dilation[2] == 1

    def arguments(self) -> dict[str, Any]:
        """`line_places` are counted from the band's first window. Each row of the window finds
        the lines of the band's rows one after another, from its place in `first_lines` on."""
        g = self.g
        taps = [
            (i * g.dilation[0], j * g.dilation[1])
            for i, j in itertools.product(range(g.window[0]), range(g.window[1]))
        ]
        reach = range(0, self.rows * g.stride[1], g.stride[1])
        needed = {(plane, row + down) for plane, row in taps for down in reach}
        places = sorted(needed, key=lambda at: (at[0], at[1] % g.stride[1], at[1]))
        numbers = {place: number for number, place in enumerate(places)}
        first = ceil_div(g.before[2], g.stride[2])
        stop = (g.x_size[2] + g.before[2] - g.window[2]) // g.stride[2] + 1
        return {
            **g.sizes(),
            "idle": self.idle,
            "band": (self.rows, self.columns),
            "blocks": self.count,
            "bands_down": ceil_div(g.y_size[1], self.rows),
            "all_columns": self.all_columns,
            "whole_cells": (first, stop) if self.contiguous else (0, 0),
            "line_count": len(places),
            "line_places": table(places),
            "first_lines": table([numbers[tap] for tap in taps]),
            "segments": len(taps),
        }


def idle_columns(g: Geometry) -> int:
    """After each row, if cells overlap."""
    return ceil_div(g.window[2], g.stride[2]) - 1

"""Cuts the output into bands, and says which lines of x each needs.

The output is seen as rows of all images and planes side by side. For a band of those, a line is one
row of x, laid out with a row of the window for each column. So the left side of the product has a
constant pitch, whatever the geometry, and the rows of a window share their lines.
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
    rows: int
    columns: int

    @classmethod
    def of(cls, g: Geometry, pixels: int, most_cells: int, unit: int = 1) -> "Bands":
        """Of about so many pixels, and with at most so many columns in all lines together.

        Bands of one row hold a multiple of `unit` if they can.
        """
        sheets, (height, width) = g.batch * g.y_size[0], g.y_size[1:]
        while True:
            fewest = min(_FEWEST_ROWS, ceil_div(pixels, 8)) if g.window[1] > g.fresh_rows else 1
            rows = even_block(height, max(pixels // width, fewest))
            if rows == 1 and pixels >= unit:
                columns = unit * even_block(ceil_div(sheets * width, unit), pixels // unit)
            elif pixels // rows >= width:
                columns = width * even_block(sheets, pixels // rows // width)
            else:
                columns = even_block(width, pixels // rows)
            bands = cls(g, rows, columns)
            if bands.cells <= most_cells or pixels == 1:
                return bands
            pixels = max(pixels * 2 // 3, 1)

    @property
    def grid(self) -> tuple[int, int]:
        return ceil_div(self.g.y_size[1], self.rows), ceil_div(self.all_columns, self.columns)

    @property
    def all_columns(self) -> int:
        return self.g.batch * self.g.y_size[0] * self.g.y_size[2]

    @property
    def count(self) -> int:
        return self.grid[0] * self.grid[1]

    @property
    def pixels(self) -> int:
        return self.rows * self.columns

    @property
    def cells(self) -> int:
        """The columns of all lines."""
        g = self.g
        phases, gap = g.fresh_rows, g.fresh_rows * g.dilation[1] // g.stride[1]
        lines = phases * self.rows + (g.window[1] - phases) * min(gap, self.rows)
        return g.window[0] * lines * self.columns

    def arguments(self) -> dict[str, Any]:
        """`line_places` are counted from the band's first window; each row of the window finds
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
        return {
            "band": (self.rows, self.columns),
            "band_rows": self.grid[0],
            "all_columns": self.all_columns,
            "line_count": len(places),
            "line_places": table(places),
            "first_lines": table([numbers[tap] for tap in taps]),
        }

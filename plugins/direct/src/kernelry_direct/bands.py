"""Cuts an output plane into bands whose padded input is copied to scratch space."""

from typing import Any

import attrs

from kernelry.planning.costs import ceil_div, even_block
from kernelry.planning.geometry import Geometry


@attrs.frozen
class Bands:
    rows: int
    columns: int
    grid: tuple[int, int, int]
    """The bands along each axis."""

    @classmethod
    def of(cls, g: Geometry, rows: int, columns: int) -> "Bands":
        planes, height, width = g.y_size
        grid = planes, ceil_div(height, rows), ceil_div(width, columns)
        return cls(min(rows, height), min(columns, width), grid)

    @classmethod
    def contiguous(cls, g: Geometry, pixels: int) -> "Bands":
        """Each is some whole rows, or a part of one row, so that its pixels are contiguous in y."""
        _, height, width = g.y_size
        return cls.of(g, even_block(height, pixels // width), even_block(width, pixels))

    @property
    def count(self) -> int:
        """In one image."""
        return self.grid[0] * self.grid[1] * self.grid[2]

    def arguments(self) -> dict[str, Any]:
        return {"band": (self.rows, self.columns), "grid": self.grid}

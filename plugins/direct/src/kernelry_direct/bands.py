"""Cuts an output plane into bands whose padded input is copied to scratch space."""

from typing import Any

import attrs

from kernelry.planning.costs import ceil_div, even_block
from kernelry.planning.geometry import Geometry


@attrs.frozen
class Bands:
    """Each is some whole rows, or a part of one row, so that its pixels are contiguous in y."""

    rows: int
    columns: int
    grid: tuple[int, int, int]
    """The bands along each axis."""

    @classmethod
    def of(cls, g: Geometry, pixels: int) -> "Bands":
        planes, height, width = g.y_size
        rows, columns = even_block(height, pixels // width), even_block(width, pixels)
        return cls(rows, columns, (planes, ceil_div(height, rows), ceil_div(width, columns)))

    @property
    def count(self) -> int:
        """In one image."""
        return self.grid[0] * self.grid[1] * self.grid[2]

    def arguments(self) -> dict[str, Any]:
        return {"band": (self.rows, self.columns), "grid": self.grid}

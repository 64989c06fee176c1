"""Finds one of `bands.Bands` in a kernel."""

from typing import Any, NamedTuple

from kernelry.simd import Value, minimum


class Band(NamedTuple):
    """Where a band lies in the output."""

    plane: Value
    row: Value
    column: Value
    rows: Value
    columns: Value
    pixel: Value

    @classmethod
    def at(cls, a: Any, plane: Value, down: Value, across: Value) -> "Band":
        """The one at that place in the grid."""
        row, column = down * a.band[0], across * a.band[1]
        rows = minimum(a.y_size[1] - row, a.band[0])
        columns = minimum(a.y_size[2] - column, a.band[1])
        pixel = (plane * a.y_size[1] + row) * a.y_size[2] + column
        return cls(plane, row, column, rows, columns, pixel)

"""The pieces that the shared loops hand to a solver's own code."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from kernelry.simd import Pointer, Tile, Value, minimum
from kernelry_matmul.views_kernel import View, copy_matrix, view

_SUMS_IN_FLIGHT = 4


class Block(NamedTuple):
    """Some panels of the right side, within a block of the sum."""

    right: Pointer
    """Where they start, in `a.right`."""

    panel: Value
    stop: Value
    depth: Value


class Strip(NamedTuple):
    """Some rows of the left side. Their products with a block, plus `start`, go to `sums`."""

    left: View

    start: View
    """Its step across is 1, or 0 where it is only a tile's width of zeros."""

    sums: View
    rows: Value

    def flattened(self) -> tuple[Pointer | Value, ...]:
        return *self.left, *self.start, *self.sums, self.rows

    @classmethod
    def of(cls, *values: Any) -> "Strip":
        return cls(View(*values[:3]), View(*values[3:6]), View(*values[6:9]), values[9])


def copy_strip(a: Any, left: Pointer, rows: Value, depth: Value) -> None:
    copy_matrix(a.strip, a.strip_pitch, view(a, "left", left), rows, depth)


class Method(NamedTuple):
    """What a solver does itself."""

    multiply: Callable[[Any, Block, Strip], None]

    copy_block: Callable[[Any, Block, Pointer], None] | None = None
    """It is called if there is an argument `packed` to copy to."""

    copy_strip: Callable[[Any, Pointer, Value, Value], None] = copy_strip
    """Likewise, with the argument `strip`."""


def turns_of(sums: int) -> int:
    """A tile with so few sums would wait for each product, so several such tiles take turns."""
    return max(_SUMS_IN_FLIGHT // sums, 1)


def merge(tile: Tile, others: Sequence[Tile]) -> None:
    for other in others:
        for totals, parts in zip(tile.sums, other.sums):
            for total, part in zip(totals, parts):
                total.value += part.value


def column_of(a: Any, panel: Value) -> Value:
    """Where a panel starts. The first `a.wide` have a vector more than the others."""
    return panel * a.narrow + minimum(panel, a.wide) * a.right.lanes


def columns_of(a: Any, panel: Value, stop: Value) -> Value:
    return minimum(column_of(a, stop), a.columns) - column_of(a, panel)


def padded_depth(a: Any, depth: Value) -> Value:
    """That of a packed block, which has whole steps of the solver's instruction."""
    return (depth + a.depth_unit - 1) & -a.depth_unit


def packed_block(a: Any, right: View, k: Value, column: Value, depth: Value) -> Pointer:
    """In a constant that was packed, each block of the sum has all its panels together."""
    return right.at(k, 0).start + column * padded_depth(a, depth)


def packed_panel(a: Any, block: Block, packed: Pointer, panel: Value) -> Pointer:
    return packed + (column_of(a, panel) - column_of(a, block.panel)) * padded_depth(a, block.depth)

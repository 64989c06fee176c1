"""The loops around the micro-kernel when a product's sum runs over the pixels.

One of x and dy gives the product's rows, and is read in place. The other gives its columns, and
is packed a panel at a time. `planning.weight_gradient` supplies the arguments.
"""

from collections.abc import Callable, Iterator
from typing import Any

import attrs

from kernelry.simd.control import loop, when
from kernelry.simd.forecast import Forecast
from kernelry.simd.images import Images
from kernelry.simd.panels import share
from kernelry.simd.values import Value, maximum, minimum, select
from kernelry.simd.windows import input_position, input_row, runs


class Block:
    """A task: some rows and panels of one group's product, over one part of the pixels."""

    def __init__(self, a: Any, task: Value) -> None:
        rest, row_split = divmod(task, a.row_splits)
        rest, panel_split = divmod(rest, a.panel_splits)
        part, self.group = divmod(rest, a.groups)
        self.part = a.partials + part * a.part_step
        self.pixel, self.pixels = share(a.pixels, part, a.parts)
        self.row, self.rows = share(a.rows, row_split, a.row_splits)
        self.panel, self.panels = share(a.panels, panel_split, a.panel_splits)


@attrs.frozen(eq=False)
class Piece:
    """One of a block's panels, over as many pixels as are summed in registers."""

    pixel: Value
    pixels: Value

    panel: Value
    """Counted from the block's first."""

    column: Value
    columns: Value

    first: Value
    last: Value
    """Whether the sum begins or ends with these pixels."""


Foresee = Callable[[Value, Value], None]
"""Adds to the forecast what some pixels read for the block's rows."""


def pieces(
    a: Any,
    block: Block,
    width: int,
    foresee_rows: Foresee,
    foresee_columns: Callable[[Value, Value, Value, Value], None],
    step_size: int,
) -> Iterator[Piece]:
    """While one piece is multiplied, the next is fetched.

    A step of the product does `step_size` rows times pixels, and fetches up to a line.
    """

    def columns_of(panel: Value) -> tuple[Value, Value]:
        column = (block.panel + panel) * width
        return column, minimum(a.columns - column, width)

    chunks = (block.pixels + a.depth - 1) // a.depth
    for chunk in loop(chunks):
        start, count = share(block.pixels, chunk, chunks)
        pixel = block.pixel + start
        for panel in loop(block.panels):
            moving_on = panel + 1 == block.panels
            coming = select(moving_on, pixel + count, pixel)
            pixels = minimum(count + 1, a.pixels - coming)
            with Forecast(a).renew(count * block.rows // step_size):
                foresee_columns(coming, pixels, *columns_of(select(moving_on, 0, panel + 1)))
                ahead = minimum(count + 1, a.pixels - pixel - count)
                start, length = share(ahead, panel, block.panels)
                foresee_rows(pixel + count + start, length)
            yield Piece(pixel, count, panel, *columns_of(panel), chunk == 0, chunk + 1 == chunks)


def pack_or_defer(
    a: Any, images: Images, piece: Piece, may_defer: Value | bool, vectors: int
) -> Value:
    """Pack the piece's panel, or return True if its first tile can do that in passing."""
    deferred = images.channels_last & (piece.columns == vectors * a.panel.lanes) & may_defer
    with when(~deferred):
        images.pack(a.panel, piece.pixel, piece.pixels, piece.columns, vectors)
    return deferred


def foresee_windows(a: Any, x: Images, first: Value, count: Value, channels: Value) -> None:
    """Forecast what some outputs' windows read of x, and those in the row above did not."""
    forecast, skip = Forecast(a), select(a.window[2] == 1, a.stride[2], 1)
    with when(x.channels_last):  # Along planes, the hardware sees what is coming.
        for run in runs(first, count, a.y_size):
            plane = input_position(a, 0, run.plane, a.window[0] - 1)
            column = maximum(input_position(a, 2, run.column, 0), 0)
            for tap in loop(select(run.row == 0, 0, a.window[1] - a.fresh_rows), a.window[1]):
                row, width = input_row(a, plane, input_position(a, 1, run.row, tap))
                pixels = minimum(run.count * a.stride[2], width - column + skip - 1) // skip
                start = x.start + x.offset(run.image, row + column)
                forecast.add(start, skip * x.pixel_step, pixels, channels)

"""The loops around the micro-kernel when the weights are packed and the output is channels last.

Solvers differ only in where they find the rows of A. `planning.panels` supplies the arguments.
"""

import functools
import operator
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from kernelry.simd.control import Variable, loop, when
from kernelry.simd.memory import Pointer
from kernelry.simd.prefetch import PanelPrefetcher, Wishes
from kernelry.simd.tile import Tile, column_filters, row_tiles
from kernelry.simd.values import Value, minimum
from kernelry.simd.windows import wish_pixels

_WORTH_EXPECTING = 16  # products; a shorter sum is over before a prefetch arrives

Locate = Callable[[Value, Sequence[Value]], list[Pointer]]
"""Where a segment of the sum starts for some pixels."""


def share(total: Value, part: Value, parts: Value) -> tuple[Value, Value]:
    """The start and the length of one of some nearly equal parts."""
    start = total * part // parts
    return start, total * (part + 1) // parts - start


def block_and_split(a: Any, task: Value) -> tuple[Value, Value]:
    """Which block of pixels and which share of the panels a task is.

    A thread's tasks are neighbours, so if the panels are split, it keeps to its own part of them.
    """
    return task % a.blocks, task // a.blocks


class DepthBlock:
    """Some whole segments of a sum, or a part of one."""

    def __init__(self, a: Any, segment: Value, start: Value) -> None:
        self.segment, self.start = segment, start
        self.segments = minimum(a.segment_block, a.segments - segment)
        self.run = minimum(a.run_block, a.run - start)
        self.offset, self.depth = segment * a.run + start, self.segments * self.run
        self.first, self.last = self.offset == 0, self.offset + self.depth == a.segments * a.run


def depth_blocks(a: Any) -> Iterator[DepthBlock]:
    for segment in loop(0, a.segments, a.segment_block):
        for start in loop(0, a.run, a.run_block):
            yield DepthBlock(a, segment, start)


def _is_finite(a: Any, panel: Value) -> Value:
    marks = Variable(0)
    for block in loop(a.pack_blocks):
        marks.value |= a.not_finite[panel * a.pack_blocks + block]
    return marks.value == 0


def _all_at(pointers: Sequence[Pointer], place: Pointer) -> Value:
    return functools.reduce(operator.or_, (at.address - place.address for at in pointers)) == 0


def multiply_panels(
    a: Any,
    locate: Locate,
    pixel: Value,
    count: Value,
    split: Value,
    *,
    offsets: Pointer | None = None,
    padding: Pointer | None = None,
    zero_point: Value | None = None,
    rows: int,
    vectors: int,
    activation: str | None,
) -> None:
    """Compute `count` output pixels, from `pixel` on, for one share of the panels.

    A segment's values are contiguous, unless `offsets` says where each of them is.
    Where all of a tile's rows start at `padding`, which is zeros, finite weights are skipped.
    Integers are zero where they equal their `zero_point`.
    """
    width, y_step = vectors * a.y.lanes, a.groups * a.filters
    first_panel, panels = share(a.groups * a.panels, split, a.splits)
    tiles = (count + rows - 1) // rows
    wishes, blocks = Wishes(a), (a.segments * a.run - 1) // (a.segment_block * a.run_block) + 1
    with wishes.renew(panels * blocks * tiles):
        wish_pixels(a, wishes, pixel + count, count, a.splits == 1)
    for panel in loop(first_panel, first_panel + panels):
        group, column = panel // a.panels, panel % a.panels * width
        k = group * a.filters + column
        finite = _is_finite(a, panel)
        for block in depth_blocks(a):
            weights = a.packed + (panel * a.segments * a.run + block.offset) * width
            ahead = PanelPrefetcher(weights + block.depth * width, width, tiles)
            for pixels in row_tiles(count, rows):
                wishes.fetch()
                tile = Tile(len(pixels), vectors, zero_point=zero_point)
                targets = [a.y + (pixel + p) * y_step + k for p in pixels]
                with when(block.depth >= _WORTH_EXPECTING):
                    tile.expect(targets)
                for at in loop(block.segments):
                    starts = locate(block.segment + at, pixels)
                    with when(padding is None or ~(finite & _all_at(starts, padding))):
                        if offsets is None:
                            starts = [start + (group * a.run + block.start) for start in starts]
                        part, places = (
                            weights + at * a.run * width,
                            offsets and offsets + block.start,
                        )
                        tile.add_products(starts, part, block.run, ahead, offsets=places)
                partials = [a.partials + p * width for p in pixels] if "partials" in a else None
                tile.finish(
                    a, targets, a.filters - column, column_filters(k), activation,
                    block.first, block.last, partials,
                )  # fmt: skip

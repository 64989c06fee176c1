"""How `Groups` are cut: into blocks of neighbours, and a block's elements into parts."""

import math
from functools import cached_property

import attrs

from kernelry.planning.costs import ceil_div, even_block
from kernelry.planning.groups.geometry import Groups
from kernelry.planning.nests import Loop

LANES = 16  # So many are whole vectors on any target.
PART_BYTES = 128 << 10

_WIDEST = 2048  # columns of a block, whose kept values and totals should stay near
_JOINED_COLUMNS = 256
_JOINED_HEIGHT = 32  # of joined rows, which repays preparing their columns
_FEWEST_COLUMNS = 3 * LANES  # to which rows are joined however few they are, to fill the vectors
_BLOCK_BYTES = 24 << 10
_STREAK_BYTES = 4 << 10  # of consecutive memory, from which on prefetching keeps up
_LONG_STREAK_BYTES = 32 << 10
_LONG_ROW = 256  # elements, which repay folding the lanes after each row
_PART_ELEMENTS = 128  # of a group, so that its partial totals are small beside them
_MOST_TASKS = 128  # that groups are split for


@attrs.frozen
class Cut:
    groups: Groups

    split: bool
    """Whether a block may have several parts."""

    room: int | None
    """The bytes that a block should fit, if it is read again from a cache."""

    @cached_property
    def spread(self) -> int:
        """The columns that a group has in a row, if its rows are too short to be swept along."""
        groups, length = self.groups, self.groups.along.size
        pays = length % LANES and length < min(LANES + 4 * groups.rows.size, 3 * LANES)
        return length if pays and groups.lie_without_gaps(groups.across, groups.along) else 1

    @property
    def by_rows(self) -> bool:
        return self.groups.by_rows and self.spread == 1

    @property
    def _in_order(self) -> bool:
        """Whether to follow memory, one long row after another: nothing need stay in a cache."""
        groups = self.groups
        long = groups.along.size > _LONG_ROW
        return long and not self.room and groups.lie_without_gaps(groups.across, groups.along)

    @cached_property
    def block(self) -> int:
        """The groups in one."""
        groups = self.groups
        streak_bytes = _LONG_STREAK_BYTES if self._in_order else _STREAK_BYTES
        streak = ceil_div(streak_bytes, groups.along.size * groups.main.itemsize)
        wanted = max(_BLOCK_BYTES // groups.group_bytes, streak if groups.rows.loops else 1)
        if self.room:
            wanted = min(wanted, max(self.room // groups.group_bytes, streak // 16))
        unit = 1 if groups.by_rows else LANES
        most = min(wanted, _WIDEST // self.spread) // unit
        return min(unit * even_block(ceil_div(groups.across.size, unit), most), groups.across.size)

    @property
    def line_blocks(self) -> int:
        return ceil_div(self.groups.across.size, self.block)

    @property
    def blocks(self) -> int:
        return self.groups.kept.outer.size * self.line_blocks

    @cached_property
    def repeats(self) -> int:
        """How many rows count as one, where they are narrow and follow each other without gaps."""
        groups, width, down = self.groups, self.block * self.spread, self.groups.rows.inner
        most = min(_JOINED_COLUMNS // width, down.size // _JOINED_HEIGHT)
        most = max(most, min(_FEWEST_COLUMNS // width, down.size))
        if self.by_rows or self.line_blocks > 1 or not groups.lie_without_gaps(down, groups.across):
            return 1
        filling = LANES // math.gcd(width, LANES)
        return max(most // filling * filling or most, 1)

    @property
    def width(self) -> int:
        """The elements that vectors run along without a break."""
        return self.groups.along.size if self.by_rows else self.block * self.spread * self.repeats

    @cached_property
    def part(self) -> tuple[int, int]:
        """Its rows, and its span: how many elements it has of each."""
        rows, length = self.groups.rows.size, self.groups.along.size
        if not self.split:
            return rows, length
        elements = max(
            _PART_ELEMENTS,
            PART_BYTES // (self.block * self.groups.element_bytes),
            ceil_div(rows * length * self.blocks, _MOST_TASKS),
        )
        if elements < length:
            return 1, LANES * even_block(ceil_div(length, LANES), elements // LANES)
        unit = self.repeats
        return unit * even_block(ceil_div(rows, unit), elements // length // unit), length

    @property
    def span_parts(self) -> int:
        return ceil_div(self.groups.along.size, self.part[1])

    @property
    def parts(self) -> int:
        """Those of one block."""
        return ceil_div(self.groups.rows.size, self.part[0]) * self.span_parts

    @property
    def tile_rows(self) -> int:
        """Those in progress at once. More would evict each other where they are pages apart."""
        if not self.by_rows:
            return 4 if self.width <= _JOINED_COLUMNS else 2
        return 4 if self.width <= 2 * LANES else 2 if self.width <= _LONG_ROW else 1

    @property
    def ahead(self) -> Loop:
        """How far to prefetch, and along what: to the next tile, unless that is long in coming."""
        groups, itemsize = self.groups, self.groups.main.itemsize
        near = groups.along.size * itemsize <= _LONG_STREAK_BYTES
        if groups.rows.loops and near and not self._in_order:
            return attrs.evolve(groups.rows.inner, size=self.tile_rows * self.repeats)
        return attrs.evolve(groups.lanes, size=_STREAK_BYTES // 2 // itemsize)

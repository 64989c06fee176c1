"""A pass over a block with vectors that lie across the groups, a tile of a few rows at a time.

A group may have several columns, so that vectors are full whatever the shape: `spread` adjacent
ones if its own rows are short, and `repeats` distant ones if several narrow rows count as one.
"""

from collections.abc import Iterator

from kernelry.simd.control import Variable, loop, loop_while, when
from kernelry.simd.emitter import target
from kernelry.simd.groups.blocks import Block, Place, moved, vectors_at
from kernelry.simd.groups.folds import Fold, Pass
from kernelry.simd.groups.runs import Run, clear, names_read
from kernelry.simd.memory import Pointer, lanes_below
from kernelry.simd.values import Value, minimum, select, splat

_TOGETHER = 2  # registers side by side, which share the cost of stepping from row to row


class _Columns:
    """Moves values between arrays with a place for each group and ones with one for each column."""

    def __init__(self, block: Block) -> None:
        self._a, self._groups, self._lanes = block.a, block.size, target().lanes
        self.period, self._taken = block.size * block.a.spread, 0

    def array_for(self, per_group: Pointer) -> Pointer:
        """That array itself if the columns are the groups."""
        a, self._taken = self._a, self._taken + 1
        own = (a.columns + (self._taken - 1) * a.column_pitch).view(per_group.dtype)
        return own.where(a.spread * a.repeats > 1, per_group)

    def expand(self, per_group: Pointer) -> Pointer:
        a, lanes, columns = self._a, self._lanes, self.array_for(per_group)
        with when(a.spread > 1):
            for group in loop(self._groups):
                for at in loop(0, a.spread, lanes):  # The next group overwrites what overhangs.
                    (columns + group * a.spread + at).store(splat(per_group[group], lanes))
        with when(a.repeats > 1):
            for at in loop(0, self.period, lanes):
                vector = (columns.where(a.spread > 1, per_group) + at).load(lanes=lanes)
                for copy in loop(at, self.period * a.repeats, self.period):
                    (columns + copy).store(vector, lanes_below(self.period - at))
        return columns

    def collect(self, columns: Pointer, per_group: Pointer, fold: Fold) -> None:
        a, lanes = self._a, self._lanes
        with when(a.repeats > 1):
            for at in loop(0, self.period, lanes):
                total = Variable(fold.nothing(columns.dtype))
                for copy in loop(at, self.period * a.repeats, self.period):
                    total.value = fold.combine(total.value, (columns + copy).load(lanes=lanes))
                first = columns.where(a.spread > 1, per_group) + at
                first.store(total.value, lanes_below(self.period - at))
        with when(a.spread > 1):
            for group in loop(self._groups):
                total = Variable(fold.nothing(columns.dtype))
                for at in loop(0, a.spread, lanes):
                    vector = (columns + group * a.spread + at).load(lanes=lanes)
                    own = select(lanes_below(a.spread - at), vector, fold.identity)
                    total.value = fold.combine(total.value, own)
                per_group[group] = total.value.reduce(fold.combine)


def _tiles(block: Block, period: Value) -> Iterator[tuple[Place, Value, Value]]:
    """The corner, the height and the width of each. Rows too few to be joined make a narrow one."""
    a = block.a
    for start, rows in block.stretches():
        (joined, rest), top = divmod(rows, a.repeats), Variable(0)
        for _ in loop_while(lambda: top.value * a.repeats < rows):  # noqa: B023
            is_rest = top.value == joined
            height = select(is_rest, 1, minimum(joined - top.value, a.tile_rows))
            corner = moved(start, block.steps("down"), top.value * a.repeats)
            yield corner, height, select(is_rest, rest, a.repeats) * period
            top.value += height


def sweep_columns(block: Block, stage: Pass, streaming: bool) -> None:
    a, columns, lanes = block.a, _Columns(block), target().lanes
    needed = names_read(block, stage)
    kept = {name: columns.expand(slot) for name, slot in block.kept().items() if name in needed}
    totals = {name: columns.array_for(slot) for name, slot in block.totals(stage).items()}
    down = {name: a.repeats * step for name, step in block.steps("down").items()}

    def visit(corner: Place, height: Value, at: Value, lanes: int, count: Value | None) -> None:
        run = Run(block, stage, vectors_at(kept, at, lanes), lanes, streaming)
        for row in loop(height):
            run.visit([moved(moved(corner, block.lane_steps(), at), down, row)], count)
        for name, fold in stage.totals.items():
            total, partial = totals[name] + at, run.partial(name).to(fold.total_dtype)
            total.store(fold.combine(total.load(lanes=lanes), partial))

    clear(totals, stage, columns.period * a.repeats)
    for corner, height, width in _tiles(block, columns.period):
        whole = width & -(_TOGETHER * lanes)
        for at in loop(0, whole, _TOGETHER * lanes):
            visit(corner, height, at, _TOGETHER * lanes, None)
        for at in loop(whole, width, lanes):
            visit(corner, height, at, lanes, width - at)
    for name, per_group in block.totals(stage).items():
        columns.collect(totals[name], per_group, stage.totals[name])

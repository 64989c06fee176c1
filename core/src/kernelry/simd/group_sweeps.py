"""The two ways to make a pass over a block: with vectors along a group's rows, or across groups.

Both take a few rows at a time and move across the groups, so that memory is read nearly in order
while the running totals stay in registers.
"""

from collections.abc import Iterator

from kernelry.simd.control import Variable, branch, loop, loop_while, when
from kernelry.simd.emitter import target
from kernelry.simd.folds import Pass
from kernelry.simd.group_blocks import Block, running, unrolling
from kernelry.simd.values import Value, minimum, select, splat

_RUN = 128  # vectors that are folded in the elements' type before they join a total


def _batches(first: Value | int, stop: Value, step: int, most: int) -> Iterator[list[Value]]:
    """The whole steps from `first` to `stop`: `most` at a time, and then singly."""
    at = Variable(first)
    for count in dict.fromkeys((most, 1)):
        for _ in loop_while(lambda: at.value + count * step <= stop):  # noqa: B023
            yield [at.value + index * step for index in range(count)]
            at.value += count * step


def sweep_rows(block: Block, stage: Pass) -> None:
    a, lanes, totals = block.a, target().lanes, block.fresh_totals(stage)
    begin = block.span_part * a.span
    end = minimum(begin + a.span, a.length)
    run = _RUN * lanes if totals else a.span
    for start, rows in block.stretches():
        for top in loop(0, rows, a.tile_rows):
            for group in loop(block.size):
                origin = block.moved(start, "across", group)
                kept = {name: splat(slot[group], lanes) for name, slot in block.kept().items()}
                for first in loop(begin, end, run):
                    sums, stop = running(stage.totals), minimum(first + run, end)
                    tail = (stop - first) & (lanes - 1)
                    for row in loop(top, minimum(top + a.tile_rows, rows)):
                        place = block.moved(origin, "down", row)
                        for batch in _batches(first, stop, lanes, unrolling(stage)):
                            places = [block.moved_lanes(place, "along", at) for at in batch]
                            block.visit(stage, places, "along", None, kept, sums)
                        with when(tail > 0):
                            last = block.moved_lanes(place, "along", stop - tail)
                            block.visit(stage, [last], "along", tail, kept, sums)
                    for name, fold in stage.totals.items():
                        partial = sums[name].value.reduce(fold.combine).to(fold.total_dtype)
                        totals[name][group] = fold.combine(totals[name][group], partial)


def _tiles(block: Block, rows: Value) -> Iterator[tuple[Value, Value, Value]]:
    """The first row, the height and the width of each. With few groups, `repeats` rows count as
    one that fills its vectors, and those left over as a last, shorter one."""
    a, top = block.a, Variable(0)
    whole, rest = divmod(rows, a.repeats)
    for _ in loop_while(lambda: top.value * a.repeats < rows):
        is_last = top.value == whole
        height = select(is_last, 1, minimum(whole - top.value, a.tile_rows))
        yield top.value * a.repeats, height, select(is_last, rest, a.repeats) * block.size
        top.value += height


def sweep_columns(block: Block, stage: Pass) -> None:
    a, lanes, totals = block.a, target().lanes, block.fresh_totals(stage)
    for start, rows in block.stretches():
        for top, height, width in _tiles(block, rows):
            corner = block.moved(start, "down", top)
            for column in loop(0, width, lanes):
                origin, sums = block.moved_lanes(corner, "across", column), running(stage.totals)
                kept = {n: (slot + column).load(lanes=lanes) for n, slot in block.kept().items()}
                for whole in branch(width - column >= lanes):
                    count, most = (None, unrolling(stage)) if whole else (width - column, 1)
                    for batch in _batches(0, height, 1, most):
                        places = [block.moved(origin, "down", row * a.repeats) for row in batch]
                        block.visit(stage, places, "across", count, kept, sums)
                for name, fold in stage.totals.items():
                    total, partial = totals[name] + column, sums[name].value.to(fold.total_dtype)
                    total.store(fold.combine(total.load(lanes=lanes), partial))

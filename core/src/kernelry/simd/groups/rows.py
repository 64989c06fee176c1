"""A pass over a block with vectors that lie within a group, along its rows.

It takes a tile of a few rows at a time and moves across the groups, so that memory is read nearly
in order, while the lanes are folded into one only once for a tile.
"""

import functools

from kernelry.simd.control import loop, when
from kernelry.simd.emitter import target
from kernelry.simd.groups.blocks import Block, Place, Readers, Steps, moved
from kernelry.simd.groups.folds import Pass
from kernelry.simd.groups.runs import Run, clear
from kernelry.simd.values import Value, minimum, splat

_BATCH = 4  # vectors at a time, so that no fold waits for its own last result
_RUN = 128  # vectors that are folded in the elements' type before they join a total


def _visit_row(run: Run, start: Place, steps: Steps, length: Value, batch: int) -> None:
    lanes = target().lanes
    batched, whole = length & -(batch * lanes), length & -lanes
    for at in loop(0, batched, batch * lanes):
        run.visit([moved(start, steps, at + index * lanes) for index in range(batch)])
    for at in loop(batched, whole, lanes) if batch > 1 else ():
        run.visit([moved(start, steps, at)])
    with when(whole < length):
        run.visit([moved(start, steps, whole)], length - whole)


def _kept_of(block: Block, group: Value) -> Readers:
    lanes = target().lanes
    return {name: functools.partial(splat, at[group], lanes) for name, at in block.kept().items()}


def sweep_rows(block: Block, stage: Pass, streaming: bool) -> None:
    a, lanes, totals = block.a, target().lanes, block.totals(stage)
    along, down, across = block.lane_steps(), block.steps("down"), block.steps("across")
    begin = block.span_part * a.span
    end = minimum(begin + a.span, a.length)
    longest, batch = (_RUN * lanes, _BATCH) if totals else (a.span, 1)
    clear(totals, stage, block.size)
    for start, rows in block.stretches():
        for top in loop(0, rows, a.tile_rows):
            height = minimum(rows - top, a.tile_rows)
            for first in loop(begin, end, longest):
                corner = moved(moved(start, down, top), along, first)
                for group in loop(block.size):
                    run = Run(block, stage, _kept_of(block, group), lanes, streaming)
                    for row in loop(height):
                        place = moved(moved(corner, across, group), down, row)
                        _visit_row(run, place, along, minimum(end - first, longest), batch)
                    for name, fold in stage.totals.items():
                        partial = run.partial(name).reduce(fold.combine).to(fold.total_dtype)
                        totals[name][group] = fold.combine(totals[name][group], partial)

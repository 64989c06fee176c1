"""The loops for groups that are short rows. See `planning.groups.short_rows`.

Such a row ends while its first operations still wait for each other. So a few rows run side by
side, and their totals are concluded together, with a row in each lane.

Two more things can become of a result of `Pass.each`. If it is among the `columns`, it is summed
over the rows. If it is named "carried", later passes can read it back.
"""

import functools
from collections.abc import Callable
from typing import Any

from kernelry.runtime.target import Target
from kernelry.simd.control import Variable, loop, loop_while, when
from kernelry.simd.emitter import target
from kernelry.simd.groups.batches import Batch, Walk
from kernelry.simd.groups.folds import Formulas
from kernelry.simd.groups.layouts import tile_rows
from kernelry.simd.groups.phases import grouped
from kernelry.simd.memory import finish_streaming, zeros
from kernelry.simd.nests import offsets
from kernelry.simd.staging import KernelFunction, staged
from kernelry.simd.values import Value, minimum, select


def rows_kernel(formulas: Formulas, walk: Walk) -> KernelFunction:
    fetching = formulas.passes[:2][-1]  # The first pass is busy with memory, unless it is alone.

    @staged
    def run_rows(a: Any, task: Value) -> None:
        lanes, rows = target().lanes, tile_rows(walk.width)
        names, (number, block) = dict(walk.elements + walk.per_group), divmod(task, a.line_blocks)
        starts = offsets(a.lines, len(names), number)
        line = {name: getattr(a, name) + start for name, start in zip(names, starts)}
        first, stop = Variable(block * a.block), minimum((block + 1) * a.block, a.rows)
        columns = {n: getattr(a, n) + task * a.pitch * (lanes // walk.width) for n in walk.columns}
        for total in columns.values():
            for at in loop(0, a.count, lanes):
                (total + at).store(zeros())
        for _ in loop_while(lambda: first.value < stop):
            size = minimum(stop - first.value, a.batch)
            size = select(size < rows, size, size & -rows)
            batch = Batch(a, walk, line, first.value, size, columns)
            batch.conclude(formulas.start, {}, {})
            for stage in formulas.passes:
                batch.conclude(stage.then, stage.totals, batch.sweep(stage, stage is fetching))
            first.value += size
        with when(a.streaming != 0):
            finish_streaming()

    return lambda a, task, thread: run_rows(a, task)


def grouped_or_rows(write: Callable[..., Formulas]) -> Callable[..., KernelFunction]:
    """Like `simd.groups.grouped`, for a factory that also serves `planning.groups.short_rows`."""

    @functools.wraps(write)
    def factory(target: Target, rows: tuple[Any, ...] = (), **options: Any) -> KernelFunction:
        if rows:
            return rows_kernel(write(**options), Walk(*rows))
        return grouped(write)(target, **options)

    return factory

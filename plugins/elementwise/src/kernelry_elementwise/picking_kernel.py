"""Makes each vector of the result from lanes of a few windows, as `picking` lists them."""

import functools
import operator
from typing import Any

from kernelry.runtime.target import Target
from kernelry.simd import (
    KernelFunction,
    Pointer,
    Value,
    Variable,
    branch,
    loop,
    minimum,
    select,
    stack,
    staged,
    when,
)
from kernelry.simd.memory import finish_streaming, prefetch_ahead
from kernelry.simd.permutes import permute
from kernelry_elementwise.picking import PERIODS_TOGETHER


def addresses(a: Any, slots: int) -> Pointer:
    """Those of `views.Matrices.slots`, so that a member can be chosen at run time."""
    members = stack(slots, "int64")
    for at in range(slots):
        members[at] = getattr(a, f"x{at}").address
    return members


def pick(target: Target, *, unit: str, slots: int) -> KernelFunction:
    lanes = target.lanes

    def fill_periods(a: Any, members: Pointer, rows: list[Value]) -> None:
        """Those that start at these rows, which share the reading of the tables."""

        def picked(window: Value) -> tuple[Value, list[Value]]:
            member, width, offset = (a.windows[3 * window + at] for at in range(3))
            start, places = Pointer.at(members[member], unit) + offset, a.places + window * lanes
            vectors = ((start + row * width).load(lanes=lanes).to("int32") for row in rows)
            order = places.load()
            for row in rows:
                prefetch_ahead(start + row * width)
            return order >= 0, [permute([vector], order) for vector in vectors]

        first, starts = Variable(0), [a.y.view(unit) + row * a.width for row in rows]
        unaligned = functools.reduce(operator.or_, (start.address for start in starts)) & 63
        streaming = lanes == starts[0].line and (a.streaming != 0) & (unaligned == 0)
        for vector in loop(a.vector_count):
            place, stop = a.vectors[2 * vector], a.vectors[2 * vector + 1]
            results = [Variable(part) for part in picked(first.value)[1]]
            for window in loop(first.value + 1, stop):
                taken, parts = picked(window)
                for result, part in zip(results, parts):
                    result.value = select(taken, part, result.value)
            for streamed in branch(streaming):
                for start, result in zip(starts, results):
                    if not streamed:
                        prefetch_ahead(start + place)
                    (Pointer.stream if streamed else Pointer.store)(start + place, result.value)
            first.value = stop

    @staged
    def fill(a: Any, task: Value) -> None:
        members, first = addresses(a, slots), task * a.rows_per_task
        stop = minimum(first + a.rows_per_task, a.rows)
        for row in loop(first, stop, PERIODS_TOGETHER * a.period):
            # The last period moves back to fit, and writes some of the same values again.
            rows = [minimum(row + at * a.period, stop - a.period) for at in range(PERIODS_TOGETHER)]
            fill_periods(a, members, rows)
        with when(a.streaming != 0):
            finish_streaming()

    return lambda a, task, thread: fill(a, task)

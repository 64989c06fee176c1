"""Moves a vector's weights between w's order and the packed one, as `packing` describes."""

import operator
from collections.abc import Iterator
from typing import Any

import attrs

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
    splat,
    stack,
    staged,
    when,
)
from kernelry.simd.memory import lanes_below, zeros
from kernelry.simd.transpose import some_of, transpose
from kernelry_direct.sliding_kernel import weight_of


@attrs.frozen(eq=False)
class _Run:
    """`count` rows, of which so many `lanes` hold weights."""

    packed_places: Pointer
    count: Value
    start: Value
    lanes: Value
    adjacent: bool


def _runs(a: Any, vector: Value) -> Iterator[_Run]:
    for adjacent in branch(a.w_adjacent != 0):
        for number in loop(a.w_run_count):
            first, count, place, lanes = (a.w_runs[4 * number + at] for at in range(4))
            yield _Run(
                a.packed_places + first, count, a.w_vectors[2 * vector] + place, lanes, adjacent
            )


def has_nan(vector: Value) -> Value:
    """For a vector that is otherwise zero."""
    return vector.reduce(operator.add) != 0


def pack_kernel(target: Target) -> KernelFunction:
    """A task is a vector, and notes whether any of its weights is infinite or NaN. The first
    also makes a pixel of padding."""
    lanes = target.lanes

    def zero_points(a: Any, vector: Value) -> Value:
        values = stack(lanes)
        for lane in range(lanes):
            values[lane] = a.w_zero[(a.w_vectors[2 * vector] + a.w_lanes[lane]) // a.filter_step]
        return values.load()

    def load(a: Any, run: _Run) -> list[Value]:
        w = a.w + run.start
        if run.adjacent:
            return [w.load(lanes_below(run.lanes))]
        rows = (w + a.w_lanes[minimum(lane, run.lanes - 1)] for lane in range(lanes))
        return transpose([row.load(lanes_below(run.count)) for row in rows])

    @staged
    def pack(a: Any, vector: Value) -> None:
        packed, nothing = a.packed + vector * a.depth * lanes, Variable(zeros())
        zero = zero_points(a, vector) if "w_zero" in a else None
        for run in _runs(a, vector):
            for at, values in some_of(load(a, run), run.count):
                weights = select(lanes_below(run.lanes), weight_of(values, zero), 0)
                (packed + run.packed_places[at]).store(weights)
                nothing.value += weights * 0
        a.not_finite[vector] = has_nan(nothing.value).to("int64")
        for channel in loop(0, select(vector == 0, a.pixel_step, 0), lanes):
            (a.zeros + channel).store(splat(a.x_zero[0]) if "x_zero" in a else zeros())

    return lambda a, task, thread: pack(a, task)


def unpack(a: Any, vector: Value, packed: Pointer, dw: Pointer, first: Value) -> None:
    """Add to dw, or be the `first` to write it. Lanes that the vector shares with the one before
    it are left to that."""
    shared, lanes = a.w_vectors[2 * vector + 1], packed.lanes
    square = stack(lanes * lanes)

    def add(place: Pointer, values: Value, mask: Value) -> None:
        total = Variable(values)
        with when(~first):
            total.value += place.load(mask)
        place.store(total.value, mask)

    for run in _runs(a, vector):
        if run.adjacent:
            own = lanes_below(run.lanes) & ~lanes_below(shared)
            add(dw + run.start, (packed + run.packed_places[0]).load(), own)
            continue
        rows = (packed + run.packed_places[minimum(at, run.count - 1)] for at in range(lanes))
        square.store_all(transpose([row.load() for row in rows]))
        for lane in loop(shared, run.lanes):
            values = (square + lane * lanes).load()
            add(dw + run.start + a.w_lanes[lane], values, lanes_below(run.count))

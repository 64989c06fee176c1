"""Copies a box of an operand to consecutive slots, one for each plane, and back.

Where the values of a row are adjacent, it goes by vectors. Otherwise a vector holds the planes of
one pixel, and squares are transposed; the next row is fetched meanwhile.
"""

from collections.abc import Callable, Iterator
from typing import Any

from kernelry.simd import Pointer, Value, branch, iota, loop, maximum, minimum, select, stack, when
from kernelry.simd.forecast import Forecast
from kernelry.simd.memory import Mask, lane_masks, zeros
from kernelry.simd.transpose import transpose
from kernelry_fft.boxes import Box, Row

Finish = Callable[[Value, Pointer, Mask], Value]
"""Makes the vector to store of a sum, its place and its mask."""


def read(
    a: Any, source: Pointer, box: Box, planes: Value, slots: Pointer, gain: Value | None
) -> None:
    """What the box leaves of the tiles is zero."""
    lanes = slots.lanes

    def scaled(vector: Value) -> Value:
        return vector if gain is None else vector * gain.to(vector.dtype)

    with when(~box.fills_tile(a)):
        for plane in loop(planes):
            for at in loop(0, a.spatial * 2 * lanes, 2 * lanes):
                (slots + plane * a.slot + at).store_all([zeros()] * 2)
    with when(box.steps[2] == 1):
        for row in box.rows(a, planes, 1, lanes):
            for column, place in _vectors(a, row, slots):
                for mask in _masks(row, column):
                    place.store(scaled((source + row.offset + column).load(mask)))
    with when(box.steps[2] != 1):
        at_once, square = select(box.plane_step == 1, lanes, 1), stack(lanes * lanes)
        for row in box.rows(a, planes, at_once, lanes):
            count = minimum(planes - row.plane, at_once)
            for column, place in _vectors(a, row, slots):
                pixels = (
                    minimum(maximum(column + at, row.low), row.high - 1) for at in range(lanes)
                )
                starts = [source + row.offset + pixel * box.steps[2] for pixel in pixels]
                for start in starts:
                    (start + box.steps[1]).prefetch(2)
                for (mask,) in lane_masks(count):
                    square.store_all(transpose([start.load(mask) for start in starts]))
                inside = _between(row.low, column, row.high)
                for plane in loop(count):
                    vector = select(inside, (square + plane * lanes).load(), 0)
                    (place + plane * a.slot).store(scaled(vector))


def write(
    a: Any,
    copy: Pointer,
    box: Box,
    planes: Value,
    slots: Pointer,
    bias: Pointer | None = None,
    finish: Finish = lambda total, *_: total,
) -> None:
    """The box starts at the tiles' corner. The bias has a value for each plane."""
    lanes = slots.lanes
    _silence(a, box, planes, slots)
    with when(box.steps[2] == 1):
        for row in box.rows(a, planes, 1, lanes):
            addend = bias[row.plane] if bias else 0
            for column, place in _vectors(a, row, slots):
                at = copy + row.offset + column
                for mask in _masks(row, column):
                    at.store(finish(place.load() + addend, at, mask), mask)
    with when(box.steps[2] != 1):
        at_once, square = select(box.plane_step == 1, lanes, 1), stack(lanes * lanes)
        for row in box.rows(a, planes, at_once, lanes):
            count = minimum(planes - row.plane, at_once)
            for column, place in _vectors(a, row, slots):
                starts = (place + minimum(plane, count - 1) * a.slot for plane in range(lanes))
                square.store_all(transpose([start.load() for start in starts]))
                for (mask,) in lane_masks(count):
                    addend = (bias + row.plane).load(mask) if bias else 0
                    for pixel in loop(minimum(row.high - column, lanes)):
                        at = copy + row.offset + (column + pixel) * box.steps[2]
                        (at + box.steps[1]).prefetch(2)
                        at.store(finish((square + pixel * lanes).load() + addend, at, mask), mask)


def _silence(a: Any, box: Box, planes: Value, slots: Pointer) -> None:
    """Results that only padding has reached are zero, and not what rounding has left there."""
    with when(a.has_silence != 0):
        heard = box.within(a.heard_from, a.heard_to)
        for row in box.rows(a, planes, 1, slots.lanes):
            deep, tall, _ = (
                (low <= at) & (at < high)
                for low, at, high in zip(heard.low, row.position, heard.high)
            )
            high = select(deep & tall, heard.high[2], 0)
            for column, place in _vectors(a, row, slots):
                inside = _between(heard.low[2], row.position[2] + column, high)
                place.store(select(inside, place.load(), 0))


def expect(a: Any, *boxes: tuple[Pointer, Box, Value]) -> None:
    """Have the next transforms fetch so many planes of each box, if they lie in long runs.

    Two passes have about as many steps as a spectrum has complex vectors.
    """
    forecast = Forecast(a)
    with forecast.renew(sum(planes for *_, planes in boxes) * a.frequencies):
        for operand, box, planes in boxes:
            together = select(box.plane_step == 1, planes, 1)
            start = operand + box.offset + box.low[1] * box.steps[1] + box.low[2] * box.steps[2]
            rows, length = box.high[1] - box.low[1], (box.high[2] - box.low[2]) * box.steps[2]
            with when(box.steps[2] <= together + operand.line // 2):
                for plane in loop(0, planes, together):
                    for i in loop(box.low[0], box.high[0]):
                        sheet = start + plane * box.plane_step + i * box.steps[0]
                        forecast.add(sheet, box.steps[1], rows, length)


def _vectors(a: Any, row: Row, slots: Pointer) -> Iterator[tuple[Value, Pointer]]:
    """Those that hold some of the row: the first column of each, and its place in the slots."""
    lanes = slots.lanes
    start = slots + row.plane * a.slot + row.place * lanes
    for column in loop(row.low & -lanes, select(row.low < row.high, row.high, 0), lanes):
        yield column, start + 2 * column


def _masks(row: Row, column: Value) -> Iterator[Mask]:
    """Whole vectors go without, even where masks are cheap: the hardware then fetches ahead."""
    for whole in branch((column >= row.low) & (column + zeros().lanes <= row.high)):
        yield None if whole else _between(row.low, column, row.high)


def _between(low: Value, first: Value, high: Value) -> Value:
    """The mask of a vector of columns. Those of a tile are few, which saves clamping them."""
    columns = iota("int32", zeros().lanes) + first.to("int32")
    return (columns >= low.to("int32")) & (columns < high.to("int32"))

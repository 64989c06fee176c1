"""Staged code that resamples along rows, by permuting windows of one or two vectors.

Each group of targets has a window, the places of their first sources in it, and a vector of weights
for each tap. A window serves two taps; that of the next two is two pixels further.
"""

from typing import Any

from kernelry.simd import Pointer, Value, Variable, branch, fma, iota, loop, minimum, select
from kernelry.simd.nests import store_along
from kernelry.simd.permutes import permute
from kernelry_resampling.axes import Axis
from kernelry_resampling.blending import nothing
from kernelry_resampling.methods import ROWS
from kernelry_resampling.taps import Runs, Style, weight


def fill_tables(a: Any, style: Style, start: Value, length: Value) -> tuple[Value, Value]:
    """For a piece of the target's row. Returns the start and length of that of the source's."""
    row, lanes = Axis(*a.row), style.lanes
    first, pixels = start // a.channels, length // a.channels
    head, tail = Runs(row, style, first), Runs(row, style, first + pixels - 1)
    lane = iota("int64", lanes)
    pixel = (lane.to("float32") / a.channels.to("float32")).to("int32").to("int64")
    for group in loop((pixels + a.group - 1) // a.group):
        k = first + group * a.group + pixel
        run = Runs(row, style, k)
        window = run.first.shuffle([0]).reduce(minimum)
        a.windows[group] = (window - head.first) * a.channels
        (a.places + group * lanes).store((run.first - window - pixel) * a.channels + lane)
        for tap in () if style.copies else loop(a.taps):
            share = weight(row, style, k, run.first + tap, run.count)
            (a.weights + (group * a.taps + tap) * lanes).store(select(tap < run.count, share, 0))
    return head.first * a.channels, (tail.first + tail.count - head.first) * a.channels


def _group_of(a: Any, style: Style, width: int, rows: list[Pointer], group: Value) -> list[Value]:
    lanes, places = style.lanes, (a.places + group * style.lanes).load()

    def window(row: Pointer, tap: Value | int) -> list[Value]:
        start = row + a.windows[group] + tap * a.channels
        return [(start + at * lanes).load(lanes=lanes) for at in range(width)]

    if style.copies:
        return [permute([v.to(places.dtype) for v in window(row, 0)], places) for row in rows]
    totals, taps = [Variable(nothing(style)) for _ in rows], a.taps if style.backward else 2
    orders = places, places + a.channels.to(places.dtype)
    for tap in loop(0, taps, 2) if style.backward else [0]:
        weights = (a.weights + (group * taps + tap) * lanes).load_all(2)
        for total, vectors in zip(totals, [window(row, tap) for row in rows]):
            for second, order, share in zip((False, True), orders, weights):
                more = fma(permute(vectors, order), share, total.value)
                optional = second or style.backward  # Zero times NaN would be NaN.
                total.value = select(share > 0, more, total.value) if optional else more
    return [total.value for total in totals]


def permute_band(style: Style, width: int, a: Any, rows: Value, length: Value) -> None:
    """Write `length` elements of the rows that `a.addresses` lists, each as source and target."""
    stride, step = 1 if style.dense_target else a.target_stride, a.group * a.channels
    for row in loop(0, rows, ROWS):
        pairs = [a.addresses + 2 * minimum(row + at, rows - 1) for at in range(ROWS)]
        sources = [Pointer.at(pair[0], a.blends.dtype) for pair in pairs]
        pieces = [Pointer.at(pair[1], a.target.dtype) for pair in pairs]
        group = Variable(0)
        for at in loop(0, length, step):
            vectors = _group_of(a, style, width, sources, group.value)
            group.value += 1
            for piece in pieces if style.dense_target else ():
                (piece + at + a.ahead).prefetch()
            # Spare lanes are stored too, where that is quicker. The next group replaces them.
            count = length - at if style.dense_target else minimum(length - at, step)
            for whole in branch(count >= style.lanes):
                for piece, vector in zip(pieces, vectors):
                    store_along(piece + at * stride, stride, vector, None if whole else count)

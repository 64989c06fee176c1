"""Copies a band's input to scratch space, as `plan.Plan` lays it out."""

import functools
from typing import Any

from kernelry.simd import Pointer, Value, branch, iota, loop, outlined, select, when
from kernelry.simd.windows import PaddedRun, input_position
from kernelry_direct.bands_kernel import Band
from kernelry_direct.sliding_kernel import clear, input_of


def _load_every(row: Pointer, stride: int) -> Value:
    """A vector of elements that are `stride` apart."""
    lanes, picked = row.lanes, row.load()
    places = [divmod(lane * stride, lanes) for lane in range(lanes)]
    picked = picked.shuffle([place for _, place in places])
    for number in range(1, stride):
        order = [lanes + place if at == number else lane for lane, (at, place) in enumerate(places)]
        picked = picked.shuffle(order, (row + number * lanes).load())
    return picked


def _copy_row(a: Any, copy: Pointer, row: Value, left: Value, count: Value, stride: int) -> None:
    """If x goes on for long enough, what lies beyond the row is copied too: that needs no masks."""
    start, size = row + left, a.batch * a.groups * a.channels * a.x_pixels
    for plain in branch(stride > 0 and (start >= 0) & (start + count * stride <= size)):
        for at in loop(0, count, copy.lanes):
            if plain:
                values = _load_every(a.x + (start + at * stride), stride)
            else:
                run = PaddedRun(left + at * a.stride[2], a.stride[2], a.x_size[2], int(stride == 1))
                values = run.load(a.x + row)
            (copy + at).store(input_of(a, values))


def _clear_sides(a: Any, copy: Pointer, rows: Value, left: Value, count: Value) -> None:
    for at in loop(0, count, copy.lanes):
        first = left + at * a.stride[2]
        with when((first < 0) | (first + (copy.lanes - 1) * a.stride[2] >= a.x_size[2])):
            columns = iota("int64", copy.lanes) * a.stride[2] + first
            inside = (columns >= 0) & (columns < a.x_size[2])
            for row in loop(rows):
                place = copy + (row * a.padded_size[1] + at)
                place.store(select(inside, place.load(), 0))


def copy_band(a: Any, sheet: Value, band: Band, stride: int) -> None:
    """A sheet is one group of one image. `stride` is that along the rows, or 0 if it is large."""
    outlined(functools.partial(_copy_phases, stride), a, sheet, band.plane, band.row, band.column)


def _copy_phases(stride: int, a: Any, sheet: Value, *corner: Value) -> None:
    (height, pitch), count = a.padded_size, a.copied_columns
    rows = a.channels * a.window[0] * height
    for phase in loop(a.phase_count):
        top = input_position(a, 1, corner[1], 0) + a.phases[2 * phase]
        left = input_position(a, 2, corner[2], 0) + a.phases[2 * phase + 1]
        copies = a.padded + phase * rows * pitch
        for i in loop(a.window[0]):
            plane = input_position(a, 0, corner[0], i)
            limit = select((plane >= 0) & (plane < a.x_size[0]), a.x_size[1], 0)
            for c in loop(a.channels):
                before = ((sheet * a.channels + c) * a.x_size[0] + plane) * a.x_size[1]
                for j in loop(height):
                    copy = copies + ((c * a.window[0] + i) * height + j) * pitch
                    row = top + j * a.stride[1]
                    for inside in branch((row >= 0) & (row < limit)):
                        if inside:
                            _copy_row(a, copy, (before + row) * a.x_size[2], left, count, stride)
                        else:
                            clear(copy, count)
        _clear_sides(a, copies, rows, left, count)

"""Reading a convolution's input as if its padding were there. `a` has a `Geometry`'s fields."""

from collections.abc import Iterator
from typing import Any

import attrs

from kernelry.simd.control import Variable, loop, loop_while, when
from kernelry.simd.emitter import target
from kernelry.simd.memory import Pointer, lanes_below
from kernelry.simd.prefetch import Wishes
from kernelry.simd.values import Operand, Value, iota, minimum, select


@attrs.frozen(eq=False)
class Run:
    """Consecutive items that lie in one row of a grid."""

    done: Value
    """The items before it."""

    count: Value
    image: Value
    plane: Value
    row: Value
    column: Value


def runs(first: Value, count: Value, size: tuple[Any, ...]) -> Iterator[Run]:
    """Cut `count` items, numbered through images of (planes, rows, columns), at the rows' ends."""
    line, start = divmod(first, size[2])
    sheet, first_row = divmod(line, size[1])
    counters = done, column, row, plane, image = [
        Variable(value) for value in (0, start, first_row, sheet % size[0], sheet // size[0])
    ]
    for _ in loop_while(lambda: done.value < count):
        length = minimum(count - done.value, size[2] - column.value)
        yield Run(done.value, length, *(counter.value for counter in counters[:0:-1]))
        done.value, column.value = done.value + length, 0
        next_plane = row.value + 1 == size[1]
        next_image = next_plane & (plane.value + 1 == size[0])
        row.value = select(next_plane, 0, row.value + 1)
        plane.value = select(next_image, 0, plane.value + next_plane.to("int64"))
        image.value += next_image.to("int64")


def input_position(a: Any, axis: int, output: Operand, tap: Operand) -> Value:
    return a.stride[axis] * output + a.dilation[axis] * tap - a.before[axis]


def input_row(a: Any, plane: Value, row: Value) -> tuple[Value, Value]:
    """The first pixel of a row within its image, and the row's width: zero if it is padding."""
    inside = (plane >= 0) & (plane < a.x_size[0]) & (row >= 0) & (row < a.x_size[1])
    pixel = (plane * a.x_size[1] + row) * a.x_size[2]
    return select(inside, pixel, 0), select(inside, a.x_size[2], 0)


def window_rows(a: Any, run: Run) -> Iterator[tuple[Value, Value, Value]]:
    """For each row of the window over a run of outputs: its number, and its `input_row` in x."""
    image = run.image * a.x_size[0] * a.x_size[1] * a.x_size[2]
    for i in loop(a.window[0]):
        for j in loop(a.window[1]):
            plane, row = input_position(a, 0, run.plane, i), input_position(a, 1, run.row, j)
            pixel, width = input_row(a, plane, row)
            yield i * a.window[1] + j, image + pixel, width


def wish_pixels(a: Any, wishes: Wishes, first: Value, count: Value, outputs: Value | bool) -> None:
    """Wish for what channels-last output pixels read and the row above them did not; perhaps for
    those `outputs` too."""
    step = a.groups * a.channels
    for run in runs(first, count, a.y_size):
        plane = run.image * a.x_size[0] + input_position(a, 0, run.plane, a.window[0] - 1)
        for tap in loop(select(run.row == 0, 0, a.window[1] - a.fresh_rows), a.window[1]):
            row = plane * a.x_size[1] + input_position(a, 1, run.row, tap)
            pixel = row * a.x_size[2] + input_position(a, 2, run.column, 0)
            wishes.add(a.x + pixel * step, (run.count * a.stride[2] + a.before[2]) * step)
    with when(outputs):
        wishes.add(a.y + first * a.groups * a.filters, count * a.groups * a.filters)


def x_zero(a: Any) -> Value | None:
    """The integer that stands for zero in x, if that is not 0."""
    return a.x_zero[0] if "x_zero" in a else None


def point_at_pixels(
    a: Any, table: Pointer, row: Value, width: Value, column: Value, stride: Operand, count: Value
) -> None:
    """Fill a table with the addresses of channels-last pixels, and of `a.zeros` for padding.

    It writes whole vectors, so the table needs one to spare.
    """
    pixel_bytes = a.x.itemsize * a.groups * a.channels
    offsets = iota("int64") * stride
    columns = Variable(offsets + column)
    addresses = Variable(offsets * pixel_bytes + (a.x.address + (row + column) * pixel_bytes))
    for at in loop(0, count, table.lanes):
        inside = (columns.value >= 0) & (columns.value < width)
        (table + at).store(select(inside, addresses.value, a.zeros.address))
        columns.value += table.lanes * stride
        addresses.value += pixel_bytes * table.lanes * stride


def lanes_within(start: Value, width: Value, lanes: int | None = None) -> Value:
    """The mask of the lanes i for which start + i is from 0 to below `width`."""
    return lanes_below(width - start, lanes) & ~lanes_below(-start, lanes)


class PaddedRun:
    """Loads the vector of elements start, start + stride... from rows of `width`, zero outside.

    `kind` is the stride if that is 1 or 2, which have quick ways, and otherwise 0. The masks are
    worked out once, for any number of rows.
    """

    def __init__(self, start: Value, stride: Value | int, width: Value, kind: int) -> None:
        self._start, self._stride, self._kind = start, stride, kind
        lanes = target().lanes
        self._masks = [lanes_within(start + at * lanes, width) for at in range(kind)]
        if not kind:
            columns = iota("int64", lanes) * stride + start
            self._masks = [(columns >= 0) & (columns < width)]

    def load(self, row: Pointer, zero_point: Value | None = None) -> Value:
        first, parts = row + self._start, []
        for at, mask in enumerate(self._masks):
            part = (
                (first + at * row.lanes).load(mask)
                if self._kind
                else first.gather(self._stride, mask)
            )
            parts.append(part if zero_point is None else select(mask, part - zero_point, 0))
        low, *high = parts
        return low.shuffle(range(0, 2 * row.lanes, 2), *high) if high else low


def copy_padded(
    target: Pointer,
    row: Pointer,
    start: Value,
    stride: Value | int,
    width: Value,
    count: Value,
    kind: int = 1,
) -> None:
    """Copy `count` elements of a `PaddedRun`, and fill up their last vector with what follows."""
    for at in loop(0, count, row.lanes):
        (target + at).store(PaddedRun(start + at * stride, stride, width, kind).load(row))

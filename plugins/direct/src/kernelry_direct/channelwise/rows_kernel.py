"""The walk over the output that `plan.Plan` describes."""

from collections.abc import Iterator
from typing import Any

import attrs

from kernelry.simd import Pointer, Value, Variable, loop, minimum, select, when
from kernelry.simd.prefetch import Wishes
from kernelry.simd.windows import input_row, point_at_pixels, runs
from kernelry_direct.channelwise.plan import HEADER


@attrs.frozen(eq=False)
class Row:
    """The outputs of one phase in a row of a strip."""

    image: Value
    place: tuple[Value, Value, Value]
    """Among the phase's outputs."""

    pixel: Value
    """The first of them in y."""

    count: Value
    bounds: list[Value]
    """The segments of each length are from one of these numbers to the next."""


@attrs.frozen(eq=False)
class Segment:
    """As a tile sees it."""

    taps: int
    weights: Value
    """The vectors of packed weights before its own."""

    table: Pointer
    dtype: str

    def pixel(self, at: int) -> Pointer:
        return Pointer.at(self.table[at], self.dtype)

    def is_padding(self, a: Any, at: int) -> Value:
        return self.table[at] == a.zeros.address


@attrs.frozen
class Walk:
    sizes: tuple[int, ...]
    lengths: tuple[int, ...]
    stride: int

    def rows(
        self, a: Any, first: Value, lines: Value, vectors: tuple[Value, Value]
    ) -> Iterator[Row]:
        for strip in runs(first, lines, (a.grid[0], a.strips, a.grid[1])):
            for line in loop(strip.column, strip.column + strip.count):
                place = strip.plane, line, strip.row * a.columns
                _wish_next_line(a, strip.image, place, *vectors)
                for phase in loop(a.phase_count):
                    words = a.phases + phase * (4 + len(self.lengths))
                    plane, row, column = (place[at] * a.y_step[at] + words[at] for at in range(3))
                    with when((plane < a.y_size[0]) & (row < a.y_size[1]) & (column < a.y_size[2])):
                        count = minimum((a.y_size[2] - column - 1) // a.y_step[2] + 1, a.columns)
                        before = (strip.image * a.y_size[0] + plane) * a.y_size[1] + row
                        bounds = [words[3 + at] for at in range(1 + len(self.lengths))]
                        yield Row(strip.image, place, before * a.y_size[2] + column, count, bounds)

    def point(self, a: Any, row: Row, with_padding: Value) -> list[Value]:
        """Fill the tables, perhaps leaving out rows of padding. Returns their bounds by length."""
        used, bounds = Variable(0), []
        for taps, first, stop in zip(self.lengths, row.bounds, row.bounds[1:]):
            bounds.append(used.value)
            count = (row.count + self.sizes[-1] - 2) * self.stride + taps
            for number in loop(first, stop):
                words = a.segments + 4 * number
                plane, line, column = (row.place[at] * a.stride[at] + words[at] for at in range(3))
                pixel, width = input_row(a, plane, line)
                with when(with_padding | (width > 0)):
                    table = a.addresses + used.value * a.pitch
                    table[0] = words[3]
                    pixel += row.image * a.x_pixels
                    point_at_pixels(a, table + HEADER, pixel, width, column, a.x_step, count)
                    used.value += 1
        return [*bounds, used.value]

    def segments(self, a: Any, bounds: list[Value], first: Value) -> Iterator[Segment]:
        """Those of a tile."""
        for taps, start, stop in zip(self.lengths, bounds, bounds[1:]):
            for slot in loop(start, stop):
                Wishes(a).fetch(level=1)
                table = a.addresses + slot * a.pitch
                yield Segment(taps, table[0], table + (HEADER + first * self.stride), a.x.dtype)


def _wish_next_line(a: Any, image: Value, place: Any, first: Value, vectors: Value) -> None:
    """Tiles hop from pixel to pixel, which hides from the hardware that rows stream."""
    wishes, y = Wishes(a), a.y if "y" in a else a.dy
    columns = minimum(a.grid[2] - place[2], a.columns)

    def wish(array: Pointer, size: Any, at: Any, count: Value, side: int, step: Value) -> None:
        start, last = a.spans[4 * first + side], a.spans + (4 * (first + vectors - 1) + side)
        pixel = ((image * size[0] + at[0]) * size[1] + at[1]) * size[2] + at[2]
        width = last[0] + last[1] - start
        whole = width == step
        for piece in loop(select(whole, 1, count)):
            wishes.add(array + ((pixel + piece) * step + start), select(whole, count * step, width))

    with wishes.renew(a.line_segments * vectors):
        below = place[0], place[1] + 1, place[2]
        for number in loop(a.fresh_count):
            at = [below[axis] * a.stride[axis] + a.fresh[3 * number + axis] for axis in range(3)]
            wish(a.x, a.x_size, at, columns * a.stride[2] + a.halo, 0, a.groups * a.channels)
        for plane in loop(a.y_step[0]):
            for row in loop(a.y_step[1]):
                at = [below[axis] * a.y_step[axis] + (plane, row, 0)[axis] for axis in range(3)]
                wish(y, a.y_size, at, columns * a.y_step[2], 2, a.groups * a.filters)

"""Where a tile lies in x, y or w. `a` has the arguments of a `Tiling` and of a `Transform`."""

from collections.abc import Iterator, Sequence
from typing import Any

import attrs

from kernelry.simd import Value, constant, loop, maximum, minimum


@attrs.frozen(eq=False)
class Row:
    """A row of a tile, as far as it lies in the operand: from column `low` to below `high`."""

    offset: Value
    """Of column 0 in the operand."""

    place: Value
    """Of column 0 in the slot, in vectors. The row goes on in every other vector."""

    position: Sequence[Value]
    """Of column 0 in the tile."""

    plane: Value
    low: Value
    high: Value


@attrs.frozen(eq=False)
class Box:
    """Tiles of adjacent channels, or planes. Sequences have a value for each axis."""

    offset: Value
    """Of the first plane's corner, which may be outside the operand."""

    plane_step: Value
    steps: Sequence[Value]
    low: Sequence[Value]
    high: Sequence[Value]

    start: Sequence[Value]
    step: Sequence[Value]
    """These two count the operand's pixels, not its memory."""

    def within(self, low: Sequence[Value], high: Sequence[Value]) -> "Box":
        """What it has of the operand's pixels from `low` to below `high`."""

        def index(axis: int, pixel: Value) -> Value:
            distance, step = maximum(pixel - self.start[axis], 0), self.step[axis]
            return minimum((distance + step - 1) // step, self.high[axis])

        first, stop = ([index(*each) for each in enumerate(bound)] for bound in (low, high))
        return attrs.evolve(self, low=first, high=stop)

    def fills_tile(self, a: Any) -> Value:
        bounds = zip(self.low, self.high, a.half, a.shift)
        deep, tall, wide = (
            (low == 0) & (high == half + shift) for low, high, half, shift in bounds
        )
        return deep & tall & wide

    def rows(self, a: Any, planes: Value, at_once: Value | int, lanes: int) -> Iterator[Row]:
        """For the first of every so many planes."""
        pitch = 2 * ((a.half[2] + lanes - 1) // lanes)
        for plane in loop(0, planes, at_once):
            for part in loop(2):
                shifts = [part * shift for shift in a.shift]
                low = [maximum(bound - shift, 0) for bound, shift in zip(self.low, shifts)]
                high = [minimum(b - shift, n) for b, shift, n in zip(self.high, shifts, a.half)]
                corner = self.offset + plane * self.plane_step + _dot(shifts, self.steps)
                for i in loop(low[0], high[0]):
                    for j in loop(low[1], high[1]):
                        place = (i * a.half[1] + j) * pitch + part
                        offset = corner + _dot((i, j), self.steps)
                        position = shifts[0] + i, shifts[1] + j, shifts[2]
                        yield Row(offset, place, position, plane, low[2], high[2])


@attrs.frozen(eq=False)
class Part:
    """A tile of y or a piece of w."""

    image: Value
    start: Sequence[Value]

    @classmethod
    def of(cls, a: Any, name: str, number: Value) -> "Part":
        """They are numbered along the last axis first, and through all images."""
        fields = (getattr(a, f"{name}_{field}") for field in ("count", "phases", "length", "step"))
        start: list[Value] = []
        for count, phases, length, step in reversed(list(zip(*fields))):
            number, index = divmod(number, count)
            start.insert(0, index % phases + index // phases * length * step)
        return cls(number, start)


def input_box(a: Any, tile: Part, piece: Part, channel: Value) -> Box:
    axes = zip(tile.start, a.stride, piece.start, a.dilation, a.before)
    start = [
        output * stride + tap * dilation - before for output, stride, tap, dilation, before in axes
    ]
    length = [half + shift for half, shift in zip(a.half, a.shift)]
    return _box(a, "x", tile.image, channel, start, length)


def output_box(a: Any, tile: Part, channel: Value) -> Box:
    return _box(a, "y", tile.image, channel, tile.start, a.y_length)


def filter_box(a: Any, piece: Part, k: Value, channel: Value) -> Box:
    return _box(a, "w", k, channel, piece.start, a.w_length)


def _box(
    a: Any, name: str, image: Value, channel: Value, start: Sequence[Value], length: Sequence[Value]
) -> Box:
    size, strides, step = (getattr(a, f"{name}_{field}") for field in ("size", "strides", "step"))
    offset, origin = _dot((image, channel, *start), strides), [constant(0)] * 3
    steps = [stride * each for stride, each in zip(strides[2:], step)]
    return Box(offset, strides[1], steps, origin, length, start, step).within(origin, size)


def _dot(indices: Sequence[Value], steps: Sequence[Value]) -> Value:
    first, *rest = (index * step for index, step in zip(indices, steps))
    return sum(rest, first)

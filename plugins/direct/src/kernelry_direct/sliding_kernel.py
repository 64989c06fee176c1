"""The arithmetic of sliding tiles, in both directions. `sliding` says what they are."""

import functools
import operator
from collections.abc import Callable, Iterable, Iterator
from typing import Any, TypeVar

from kernelry.simd import Pointer, Tile, Value, Variable, fma, loop, minimum, when
from kernelry.simd.dots import dot
from kernelry.simd.memory import zeros
from kernelry.simd.ordering import keep_order

T = TypeVar("T")

Read = Callable[[int], Value]

_CHAINS = 6  # of dependent additions; with fewer, the arithmetic units wait for their own results


def tiles(count: Value, sizes: tuple[int, ...]) -> Iterator[tuple[Value, int]]:
    """The starts and sizes of the largest tiles that overhang by less than the smallest one."""
    done = Variable(0)
    for size in sizes:
        for first in loop(done.value, count - size + sizes[-1], size):
            yield first, size
            done.value = first + size


def places_backwards(tile: Tile, first: Value, count: Value, smallest: int) -> list[Value]:
    """Reverse the tile, and say where its sums belong.

    Those past the line's end land on its last output, before that gets its own sum.
    """
    tile.sums.reverse()
    size = len(tile.sums)
    return [
        first + at if at <= size - smallest else minimum(first + at, count - 1)
        for at in reversed(range(size))
    ]


def _products(size: int, taps: int, stride: int, read: Read) -> Iterator[tuple[Value, int, int]]:
    """Each input with the outputs and taps that it joins."""
    for at in range((size - 1) * stride + taps):
        keep_order()
        vector = read(at)
        for output in range(size):
            if 0 <= (tap := at - output * stride) < taps:
                yield vector, output, tap


def input_of(a: Any, values: Value) -> Value:
    """What is multiplied for values of x."""
    return values - a.x_zero[0] if "x_zero" in a else values


def weight_of(values: Value, zero_point: Value | None) -> Value:
    """What is multiplied for values of w. An integer becomes a pair of int16, the other of which
    is zero: pairs multiply faster than int32 do."""
    if values.is_float:
        return values
    return (values if zero_point is None else values - zero_point) & 0xFFFF


def _add_product(total: Value, x: Value, weight: Value) -> Value:
    return fma(x, weight, total) if total.is_float else dot("int16", total, x, weight)


def add_to_outputs(tile: Tile, taps: int, stride: int, read: Read, weight: Read) -> None:
    """Add a segment's products. From one output to the next, the inputs move on by `stride`."""
    weight = functools.cache(weight)  # Each is loaded when it is first needed.
    for vector, output, tap in _products(len(tile.sums), taps, stride, read):
        (total,) = tile.sums[output]
        total.value = _add_product(total.value, vector, weight(tap))


def tap_sums(dy: list[Value], taps: int, stride: int, read: Read) -> Iterator[tuple[int, Value]]:
    """Each tap of a segment with its sum over a tile, as soon as that is complete."""
    ways = -(-_CHAINS // taps)
    sums: list[dict[int, Value]] = [{} for _ in range(taps)]
    for vector, output, tap in _products(len(dy), taps, stride, read):
        chains, way = sums[tap], output % ways
        chains[way] = fma(vector, dy[output], chains[way]) if way in chains else vector * dy[output]
        if output == len(dy) - 1:
            yield tap, functools.reduce(operator.add, chains.values())


def in_levels(a: Any, tile: Tile, items: Iterable[T]) -> Iterator[T]:
    """Pass on a loop's items. If `sliding.level_arguments` say so, set the tile's sums aside after
    each block of them, to keep the rounding error low. In the end the tile holds the whole sum."""
    if "aside" not in a:
        yield from items
        return
    block, lanes = a.level_block, a.aside.lanes
    rows = [a.aside + at * lanes for at in range(len(tile.sums))]
    left, first = Variable(block), Variable(True)
    for item in items:
        with when(left.value == 0):
            tile.accumulate(rows, lanes, first.value)
            for (total,) in tile.sums:
                total.value = zeros()
            left.value, first.value = block, False
        yield item
        left.value -= 1
    with when(~first.value):
        for row, (total,) in zip(rows, tile.sums):
            total.value += row.load()


def clear(values: Pointer, count: Value) -> None:
    for at in loop(0, count, values.lanes):
        (values + at).store(zeros())

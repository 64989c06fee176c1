"""Walks the loops of a `planning.nests.Nest`, and moves vectors along an axis of any stride.

A stride is a Python int if the kernel is specialised on it, and else a `Value`. A `count` says how
many lanes are meant, from 1 up; with None it is all, which is faster. No other memory is written,
and none is read beyond the first and the last element.
"""

from collections.abc import Iterator, Sequence

from llvmlite import ir

from kernelry.simd.control import Variable, loop, loop_while
from kernelry.simd.emitter import TYPES, builder, target
from kernelry.simd.memory import Pointer, lanes_below, stack
from kernelry.simd.values import Operand, Value, as_value, ir_type, minimum, splat


def offsets(nest: Pointer, operands: int, index: Operand) -> list[Value]:
    """Each operand's offset at a flat index of the nest's table. It divides once for each loop."""
    rest, totals = Variable(index), [Variable(0) for _ in range(operands)]

    def advance(row: Pointer, steps: Value) -> None:
        for at, total in enumerate(totals, 1):
            total.value += steps * row[at]

    outermost = 1 + (nest[0] - 1) * (operands + 1)
    for word in loop(1, outermost, operands + 1):
        rest.value, steps = divmod(rest.value, nest[word])
        advance(nest + word, steps)
    advance(nest + outermost, rest.value)
    return [total.value for total in totals]


def walk(nest: Pointer, operands: int, first: Operand, stop: Operand) -> Iterator[list[Value]]:
    """`for offsets in walk(...)`, over flat indices. It divides only when the inner loop wraps."""
    index, size = Variable(first), nest[1]
    for _ in loop_while(lambda: index.value < stop):
        starts = offsets(nest, operands, index.value)
        count = minimum(size - index.value % size, as_value(stop) - index.value)
        for step in loop(count):
            yield [start + step * nest[at] for at, start in enumerate(starts, 2)]
        index.value += count


def _bits(pointer: Pointer) -> Pointer:
    return pointer.view(f"int{8 * pointer.itemsize}")


def _spare(like: Pointer, lanes: int) -> Pointer:
    """Room for a vector. It lets all lanes be converted at once, and LLVM sees through it."""
    return stack(lanes, _bits(like).dtype).view(like.dtype)


def _vector_at(spare: Pointer, lanes: int) -> ir.Value:
    return builder().bitcast(spare.ir, ir_type(_bits(spare).dtype, lanes).as_pointer())


def join(vectors: Sequence[Value]) -> Value:
    """One long vector from a power of two of them."""
    if len(vectors) == 1:
        return vectors[0]
    low, high = join(vectors[: len(vectors) // 2]), join(vectors[len(vectors) // 2 :])
    return low.shuffle(range(2 * low.ir.type.count), high)


def pick_lanes(vectors: Sequence[Value], places: Sequence[int]) -> Value:
    """Like `shuffle`, from any number of vectors: their lanes are numbered one after another."""
    lanes = len(places)
    picked = vectors[0].shuffle([place % lanes for place in places])
    for number, vector in enumerate(vectors[1:], 1):
        order = [lanes + p % lanes if p // lanes == number else at for at, p in enumerate(places)]
        picked = picked.shuffle(order, vector)
    return picked


def _load_nearby(source: Pointer, stride: int, lanes: int) -> Value:
    """By whole vectors, the last of which ends with the last element."""
    if lanes > target().lanes:
        firsts = range(0, lanes, target().lanes)
        return join([_load_nearby(source + at * stride, stride, firsts.step) for at in firsts])
    low, high = sorted((0, (lanes - 1) * stride))
    starts = [min(start, high + 1 - lanes) for start in range(low, high + 1, lanes)]
    numbers = [(lane * stride - low) // lanes for lane in range(lanes)]
    places = [n * lanes + lane * stride - starts[n] for lane, n in enumerate(numbers)]
    return pick_lanes([(source + start).load(lanes=lanes) for start in starts], places)


def load_along(
    source: Pointer, stride: Value | int, count: Value | None = None, lanes: int | None = None
) -> Value:
    """The elements that are `stride` apart. Lanes beyond `count` are zero, or repeat an element."""
    lanes = lanes or target().lanes
    if isinstance(stride, int) and stride == 0:
        return splat(source[0], lanes)
    if isinstance(stride, int) and stride == 1:
        return source.load(None if count is None else lanes_below(count, lanes), lanes)
    if isinstance(stride, int) and abs(stride) <= 4 and count is None:
        return _load_nearby(source, stride, lanes)
    bits, spare = _bits(source), _spare(source, lanes)
    vector = ir_type(bits.dtype, lanes)(None)
    if count is None:  # Faster than a gather instruction.
        for lane in range(lanes):
            element = builder().load((bits + lane * stride).ir, align=1)
            vector = builder().insert_element(vector, element, TYPES["int32"](lane))
    builder().store(vector, _vector_at(spare, lanes), align=1)
    if count is not None:
        for at in loop(minimum(count, lanes)):
            _bits(spare)[at] = bits[at * stride]
    return spare.load(lanes=lanes)


def store_along(
    destination: Pointer, stride: Value | int, vector: Value, count: Value | None = None
) -> None:
    lanes = vector.ir.type.count
    if isinstance(stride, int) and stride == 1:
        destination.store(vector, None if count is None else lanes_below(count, lanes))
        return
    spare = _spare(destination, lanes)
    spare.store(vector)
    for lane in range(lanes) if count is None else loop(minimum(count, lanes)):
        _bits(destination)[lane * stride] = _bits(spare)[lane]

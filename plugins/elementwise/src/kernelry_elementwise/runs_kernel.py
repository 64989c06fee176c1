"""Copies the runs that make a stretch of the result. `edges` are the members' first columns."""

from typing import Any

from kernelry.runtime.target import Target
from kernelry.simd import KernelFunction, Pointer, Value, Variable, minimum, select, staged, when
from kernelry.simd.control import branch, loop, loop_while
from kernelry.simd.memory import finish_streaming, lanes_below, prefetch_ahead
from kernelry_elementwise.picking_kernel import addresses

_STREAMED_VECTORS = 32  # A shorter run is streamed only if it has no partial lines.


def _copy(x: Pointer, y: Pointer, length: Value, lanes: int, streaming: Value) -> None:
    """The first and the last vector overlap the aligned ones between them."""

    def move(at: Value | int, streamed: bool = False) -> None:
        for pointer in (x,) if streamed else (x, y):
            prefetch_ahead(pointer + at)
        (Pointer.stream if streamed else Pointer.store)(y + at, (x + at).load(lanes=lanes))

    unaligned = (y.address >> (y.itemsize.bit_length() - 1)) & (lanes - 1)
    whole = (unaligned | (length & (lanes - 1))) == 0
    for short in branch(length < lanes):
        if short:
            y.store(x.load(mask := lanes_below(length, lanes)), mask)
            continue
        for streamed in branch(streaming & (whole | (length >= _STREAMED_VECTORS * lanes))):
            with when(not streamed or ~whole):
                move(0)
            first = select(whole & streamed, 0, lanes - unaligned)
            for at in loop(first, length - lanes + int(streamed), lanes):
                move(at, streamed)
            with when(not streamed or ~whole):
                move(length - lanes)


def join(target: Target, *, slots: int) -> KernelFunction:
    @staged
    def fill(a: Any, task: Value) -> None:
        members, at, member = addresses(a, slots), Variable(task * a.share), Variable(0)
        stop, streaming = minimum(at.value + a.share, a.size), a.streaming != 0
        first_row, column = divmod(at.value, a.edges[a.member_count])
        for _ in loop_while(lambda: a.edges[member.value + 1] <= column):
            member.value += 1
        row, skipped = Variable(first_row), Variable(column - a.edges[member.value])
        for _ in loop_while(lambda: at.value < stop):
            width = a.edges[member.value + 1] - a.edges[member.value]
            x = Pointer.at(members[member.value], a.y.dtype) + row.value * width + skipped.value
            length = minimum(width - skipped.value, stop - at.value)
            _copy(x, a.y + at.value, length, target.vector_bytes // x.itemsize, streaming)
            at.value, skipped.value = at.value + length, 0
            last = member.value + 1 == a.member_count
            row.value += last.to("int64")
            member.value = select(last, 0, member.value + 1)
        with when(streaming):
            finish_streaming()

    return lambda a, task, thread: fill(a, task)

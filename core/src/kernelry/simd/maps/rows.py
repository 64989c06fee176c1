"""Applies a formula along a row."""

from kernelry.simd.control import Variable, branch, loop, loop_while, when
from kernelry.simd.emitter import target
from kernelry.simd.maps.operands import Operands
from kernelry.simd.values import Value, select

_ALIGNED_VECTORS = 16  # A shorter row does not repay a partial vector at its start.


def _apply_wide(operands: Operands, lanes: int, streaming: Value | bool) -> None:
    results = operands.compute(lanes)
    for streamed in branch(streaming):
        for name, plane in operands.outputs.items():
            # A register at a time, which is what the conversions to narrow types take.
            step = min(max(target().vector_bytes // plane.start.itemsize, target().lanes), lanes)
            for at in range(0, lanes, step):
                plane.at(0, at).store(results[name].shuffle(range(at, at + step)), None, streamed)


def run_row(row: Operands, length: Value, together: int, streaming: Value) -> None:
    lanes, first = target().lanes, next(iter(row.outputs.values())).start
    unaligned = -(first.address // first.itemsize) & (lanes - 1)
    head = select(length < lanes, length, select(length >= _ALIGNED_VECTORS * lanes, unaligned, 0))
    with when(head > 0):
        row.apply(head)
    # The last vector overlaps the one before, so it is computed before that is stored.
    at, stop = Variable(head), length - select((length - head) & (lanes - 1) == 0, 0, lanes)
    for _ in loop_while(lambda: at.value + together * lanes <= stop):
        _apply_wide(row.at(0, at.value), together * lanes, row.at(0, head).can_stream(streaming))
        at.value += together * lanes
    with when(at.value < length):
        last = row.at(0, length - lanes)
        results = last.compute(lanes)
        for single in loop(at.value, length - lanes, lanes):
            row.at(0, single).apply()
        last.store(results)

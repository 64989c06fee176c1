"""Applies a formula to a square, for which some inputs are transposed in registers."""

from collections.abc import Collection

from kernelry.simd.control import branch, loop
from kernelry.simd.emitter import target
from kernelry.simd.maps.operands import Operands, Plane, all_of
from kernelry.simd.maps.relays import Relay
from kernelry.simd.memory import stack
from kernelry.simd.nests import join
from kernelry.simd.transpose import transpose
from kernelry.simd.values import Value, minimum


def _rows_of(plane: Plane, transposed: bool) -> list[Value]:
    lanes = range(target().lanes)
    if transposed:
        return transpose([Plane(plane.at(0, at).start, 0, 1).load() for at in lanes])
    return [plane.at(at, 0).load() for at in lanes]


def _can_stream(square: Operands, wanted: Value) -> Value | bool:
    """Only if each row is a cache line: parts of so many lines cannot be combined."""
    planes = square.outputs.values()
    if any(target().lanes != plane.start.line for plane in planes):
        return False
    return square.can_stream(wanted & all_of(plane.at(1, 0).is_aligned() for plane in planes))


def run_square(
    square: Operands, transposed: Collection[str], together: int, streaming: Value
) -> None:
    lanes, together = target().lanes, min(together, target().lanes)
    rows = {name: _rows_of(plane, name in transposed) for name, plane in square.inputs.items()}
    groups = [
        square.results({n: join(v[at : at + together]) for n, v in rows.items()}, together * lanes)
        for at in range(0, lanes, together)
    ]
    for streamed in branch(_can_stream(square, streaming)):
        for name, plane in square.outputs.items():
            for row in range(lanes):
                first = row % together * lanes
                vector = groups[row // together][name].shuffle(range(first, first + lanes))
                plane.at(row, 0).store(vector, None, streamed)


def run_part(square: Operands, transposed: Collection[str], rows: Value, columns: Value) -> None:
    """For the first rows and columns of a square."""
    lanes, buffers = target().lanes, {}
    for name in transposed:
        buffers[name] = Plane(stack(lanes * lanes), lanes, 1)
        Relay(square.inputs[name], rows, columns, buffers[name].start).square(0, lanes)
    for whole in branch(columns >= lanes):
        for row in loop(minimum(rows, lanes)):
            square.reading(buffers).at(row, 0).apply(None if whole else columns)

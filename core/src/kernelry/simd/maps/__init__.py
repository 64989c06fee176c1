"""The kernel of an element-wise pass, which `planning.maps` plans. A task is a run of tiles."""

from typing import Any

from kernelry.simd import nests
from kernelry.simd.control import Variable, branch, loop, when
from kernelry.simd.emitter import target
from kernelry.simd.maps.operands import Formula, Operands, Plane, all_of
from kernelry.simd.maps.relays import Relay
from kernelry.simd.maps.rows import run_row
from kernelry.simd.maps.squares import run_part, run_square
from kernelry.simd.memory import finish_streaming
from kernelry.simd.staging import KernelFunction, staged
from kernelry.simd.values import Value, minimum, select

__all__ = ["Formula", "Walk", "map_kernel"]

Access = tuple[str, str | None, int | None]
"""An operand's name, its method of `Relay` if it has one, and the number that the code knows."""

Walk = tuple[tuple[Access, ...], tuple[Access, ...], tuple[str, ...]]
"""The inputs, the outputs and the scalars' names."""


class _Task:
    def __init__(self, a: Any, formula: Formula, walk: Walk, together: int) -> None:
        self._a, self._formula, self._together = a, formula, together
        self._inputs, self._outputs, scalars = walk
        self._scalars = {name: getattr(a, name) for name in scalars}
        self._relayed = {name: (way, known) for name, way, known in self._inputs if way}
        self._held = {name: Variable(0) for name in self._relayed}
        self._planes = {}
        for at, (name, way, known) in enumerate(self._outputs + self._inputs):
            along = a.tile_strides[2 * at + 1] if way or known is None else known
            self._planes[name] = Plane(getattr(a, name), a.tile_strides[2 * at], along)
        self._apart = all_of(
            getattr(a, read).address != getattr(a, written).address
            for read, *_ in self._inputs
            for written, *_ in self._outputs
        )
        self._streaming = self._apart & (a.streaming != 0)  # In place, each line is cached anyway.

    def _tile(self, offsets: list[Value]) -> Operands:
        planes = {
            name: Plane(plane.start + offset, plane.down, plane.along)
            for (name, plane), offset in zip(self._planes.items(), offsets)
        }
        outputs = {name: planes.pop(name) for name, *_ in self._outputs}
        return Operands(self._formula, planes, outputs, self._scalars)

    def run(self, task: Value) -> None:
        a, first = self._a, task * self._a.tiles_per_task
        stop = minimum(first + a.tiles_per_task, a.tile_count)
        by_squares = any(way == "square" for way, _ in self._relayed.values())
        for *offsets, top, left in nests.walk(a.tile_nest, len(self._planes) + 2, first, stop):
            rows = minimum(a.tiled_shape[0] - top, a.tile_shape[0])
            columns = minimum(a.tiled_shape[1] - left, a.tile_shape[1])
            (self._squares if by_squares else self._rows)(self._tile(offsets), rows, columns)
        with when(self._streaming):
            finish_streaming()

    def _rows(self, tile: Operands, rows: Value, columns: Value) -> None:
        a, (height, width) = self._a, self._a.tile_shape
        for at, (name, (way, known)) in enumerate(self._relayed.items()):
            plane, buffer = tile.inputs[name], a.tile_buffers + at * a.tile_room
            relay = Relay(plane, height if way == "repeat" else rows, width, buffer)
            # Rows that repeat may be in the buffer from the tile before.
            with when(way != "repeat" or self._held[name].value != plane.start.address):
                getattr(relay, way)(known)
            self._held[name].value = plane.start.address
            tile = tile.reading({name: Plane(buffer, width, 1)})
        joined = a.tile_joined != 0
        length = select(joined, rows * columns, columns)
        for row in loop(select(joined, 1, rows)):
            run_row(tile.in_row(row), length, self._together, self._streaming)

    def _squares(self, tile: Operands, rows: Value, columns: Value) -> None:
        """Down the tile first, which reads the transposed inputs in their order."""
        lanes = target().lanes

        def fitted(first: Value, count: Value) -> Value:
            """A last square moves back to be whole, unless inputs there are overwritten."""
            return select(self._apart & (count >= lanes), minimum(first, count - lanes), first)

        for column in loop(0, columns, lanes):
            for row in loop(0, rows, lanes):
                top, left = fitted(row, rows), fitted(column, columns)
                square = tile.at(top, left)
                for whole in branch(minimum(rows - top, columns - left) >= lanes):
                    if whole:
                        run_square(square, self._relayed, self._together, self._streaming)
                    else:
                        run_part(square, self._relayed, rows - top, columns - left)


def map_kernel(formula: Formula, walk: Walk, together: int = 4) -> KernelFunction:
    """The formula's vectors are up to `together` registers wide, whose chains then interleave."""
    if any(known is None and not way for _, way, known in walk[0] + walk[1]):
        together = 1  # Moving single elements takes all the time, and much code.

    @staged
    def run(a: Any, task: Value) -> None:
        _Task(a, formula, walk, together).run(task)

    return lambda a, task, thread: run(a, task)

"""The kernel of an element-wise pass, which `planning.maps` plans."""

from collections.abc import Callable, Mapping
from typing import Any

import attrs

from kernelry.simd import nests
from kernelry.simd.control import Variable, loop, loop_while, when
from kernelry.simd.emitter import target
from kernelry.simd.memory import Pointer
from kernelry.simd.relays import Relay
from kernelry.simd.staging import KernelFunction, staged
from kernelry.simd.values import Value, minimum, select, splat

Formula = Callable[..., Value | Mapping[str, Value]]
"""Gets the inputs and the scalars by name, as vectors of the kernel's type, and returns the outputs
by name, or the only one. Each is converted as it is stored."""

Access = tuple[str, str | None, int | None]
"""An operand's name, its method of `Relay` if it has one, and the stride that the code knows."""

Walk = tuple[tuple[Access, ...], tuple[Access, ...], tuple[str, ...]]
"""The inputs, the outputs and the scalars' names."""

Lines = dict[str, tuple[Pointer, Value | int]]
"""Each operand's first element, and its stride."""

_ALIGNED_VECTORS = 16  # A shorter run does not repay a partial vector at its start.


@attrs.frozen(eq=False)
class _Run:
    """Applies the formula along one line of each operand."""

    formula: Formula
    inputs: Lines
    outputs: Lines

    constants: Mapping[str, Value]
    """The scalars, and the inputs that do not change along the line."""

    def _compute(self, at: Value | int, lanes: int, count: Value | None) -> Mapping[str, Value]:
        values = {name: splat(scalar, lanes) for name, scalar in self.constants.items()}
        for name, (start, stride) in self.inputs.items():
            vector = nests.load_along(start + at * stride, stride, count, lanes)
            values[name] = vector.to(target().dtype)
        results = self.formula(**values)
        return dict.fromkeys(self.outputs, results) if isinstance(results, Value) else results

    def _store(self, at: Value | int, results: Mapping[str, Value], count: Value | None) -> None:
        for name, (start, stride) in self.outputs.items():
            nests.store_along(start + at * stride, stride, results[name], count)

    def _apply(self, at: Value | int, lanes: int, count: Value | None = None) -> None:
        self._store(at, self._compute(at, lanes, count), count)

    def _unaligned(self) -> Value:
        """The elements before the first output's first aligned vector."""
        start = next(iter(self.outputs.values()))[0]
        return -(start.address // start.itemsize) & (target().lanes - 1)

    def over(self, length: Value, together: int) -> None:
        lanes = target().lanes
        head = select(length >= _ALIGNED_VECTORS * lanes, self._unaligned(), 0)
        at = Variable(head := select(length < lanes, length, head))
        with when(head > 0):
            self._apply(0, lanes, head)
        # The last vector overlaps the one before, so it is computed before that is stored.
        stop = length - select((length - head) & (lanes - 1) == 0, 0, lanes)
        for _ in loop_while(lambda: at.value + together * lanes <= stop):
            self._apply(at.value, together * lanes)
            at.value += together * lanes
        with when(at.value < length):
            last = self._compute(length - lanes, lanes, None)
            for single in loop(at.value, length - lanes, lanes):
                self._apply(single, lanes)
            self._store(length - lanes, last, None)


def map_kernel(formula: Formula, walk: Walk, together: int = 4) -> KernelFunction:
    """The formula's vectors are up to `together` registers wide, whose chains then interleave."""
    inputs, outputs, scalars = walk
    accesses, written = outputs + inputs, [name for name, *_ in outputs]
    relayed = [name for name, relay, _ in inputs if relay]
    if any(known is None and not relay for _, relay, known in accesses):
        together = 1  # Moving single elements takes all the time, and much code.

    def run_row(a: Any, lines: Lines, length: Value) -> None:
        constants = {name: getattr(a, name) for name in scalars}
        for name in [name for name, relay, known in inputs if known == 0 and not relay]:
            constants[name] = lines.pop(name)[0][0]
        constants = {name: value.to(target().dtype) for name, value in constants.items()}
        results = {name: lines.pop(name) for name in written}
        _Run(formula, lines, results, constants).over(length, together)

    @staged
    def run_tiles(a: Any, task: Value) -> None:
        first, joined, (height, width) = task * a.tiles_per_task, a.tile_joined != 0, a.tile_shape
        strides = [
            (a.tile_strides[2 * at], a.tile_strides[2 * at + 1]) for at in range(len(accesses))
        ]
        held = {name: Variable(0) for name in relayed}
        stop = minimum(first + a.tiles_per_task, a.tile_count)
        for *offsets, top, left in nests.walk(a.tile_nest, len(accesses) + 2, first, stop):
            rows = minimum(a.tiled_shape[0] - top, height)
            columns = minimum(a.tiled_shape[1] - left, width)
            planes = {}
            for at, (name, way, known) in enumerate(accesses):
                start, (down, along) = getattr(a, name) + offsets[at], strides[at]
                planes[name] = start, down, along if known is None else known
                if way:
                    buffer, ahead = (
                        a.tile_buffers + relayed.index(name) * a.tile_room,
                        a.tile_nest[2 + at],
                    )
                    tall = height if way == "repeat" else rows
                    relay = Relay(start, down, along, tall, columns, buffer, width, ahead)
                    with when(way != "repeat" or held[name].value != start.address):
                        getattr(relay, way)(known)
                    held[name].value, planes[name] = start.address, (buffer, width, 1)
            for row in loop(select(joined, 1, rows)):
                lines = {
                    n: (start + row * down, along) for n, (start, down, along) in planes.items()
                }
                run_row(a, lines, select(joined, rows * columns, columns))

    return lambda a, task, thread: run_tiles(a, task)

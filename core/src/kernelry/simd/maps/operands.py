"""What the parts of an element-wise kernel know of its operands and of its formula."""

import functools
import operator
from collections.abc import Callable, Iterable, Mapping
from typing import Any

import attrs

from kernelry.simd.emitter import target
from kernelry.simd.memory import Pointer
from kernelry.simd.nests import load_along, store_along
from kernelry.simd.values import Value, splat

Formula = Callable[..., Value | Mapping[str, Value]]
"""Gets the inputs and the scalars by name, as vectors of the kernel's type, and returns the outputs
by name, or the only one. Each is converted as it is stored."""


def all_of(conditions: Iterable[Any]) -> Any:
    return functools.reduce(operator.and_, conditions)


@attrs.frozen(eq=False)
class Plane:
    """An operand's rows and columns. A stride is a Python int if the code is specialised on it."""

    start: Pointer
    down: Value | int
    along: Value | int

    def at(self, row: Value | int, column: Value | int) -> "Plane":
        return attrs.evolve(self, start=self.start + row * self.down + column * self.along)

    def has_stride(self, along: int) -> bool:
        return isinstance(self.along, int) and self.along == along

    def load(self, count: Value | None = None, lanes: int | None = None) -> Value:
        return load_along(self.start, self.along, count, lanes).to(target().dtype)

    def store(self, vector: Value, count: Value | None = None, streamed: bool = False) -> None:
        if streamed:
            self.start.stream(vector)
        else:
            store_along(self.start, self.along, vector, count)

    def is_aligned(self) -> Value:
        return self.start.address & (target().lanes * self.start.itemsize - 1) == 0


@attrs.frozen(eq=False)
class Operands:
    formula: Formula
    inputs: Mapping[str, Plane]
    outputs: Mapping[str, Plane]
    scalars: Mapping[str, Value]

    def at(self, row: Value | int, column: Value | int) -> "Operands":
        return attrs.evolve(
            self,
            inputs={name: plane.at(row, column) for name, plane in self.inputs.items()},
            outputs={name: plane.at(row, column) for name, plane in self.outputs.items()},
        )

    def reading(self, planes: Mapping[str, Plane]) -> "Operands":
        """With some inputs taken from elsewhere."""
        return attrs.evolve(self, inputs={**self.inputs, **planes})

    def in_row(self, row: Value) -> "Operands":
        """Inputs that are constant along it become scalars. LLVM would not hoist those loads."""
        moved = self.at(row, 0)
        fixed = {n: plane.start[0] for n, plane in moved.inputs.items() if plane.has_stride(0)}
        inputs = {name: plane for name, plane in moved.inputs.items() if name not in fixed}
        return attrs.evolve(moved, inputs=inputs, scalars={**self.scalars, **fixed})

    def results(self, vectors: Mapping[str, Value], lanes: int) -> Mapping[str, Value]:
        scalars = {n: splat(value.to(target().dtype), lanes) for n, value in self.scalars.items()}
        results = self.formula(**vectors, **scalars)
        return dict.fromkeys(self.outputs, results) if isinstance(results, Value) else results

    def compute(self, lanes: int, count: Value | None = None) -> Mapping[str, Value]:
        """The results at the planes' start."""
        return self.results(
            {n: plane.load(count, lanes) for n, plane in self.inputs.items()}, lanes
        )

    def store(self, results: Mapping[str, Value], count: Value | None = None) -> None:
        for name, plane in self.outputs.items():
            plane.store(results[name], count)

    def apply(self, count: Value | None = None) -> None:
        self.store(self.compute(target().lanes, count), count)

    def can_stream(self, wanted: Value) -> Value | bool:
        if not all(plane.has_stride(1) for plane in self.outputs.values()):
            return False
        return wanted & all_of(plane.is_aligned() for plane in self.outputs.values())

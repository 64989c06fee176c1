"""Runs a case on memory that gives mistakes away: fenced, full of NaN, and compared afterwards."""

from collections.abc import Mapping, Sequence
from typing import Any

import attrs
import numpy as np

from kernelry.problems import Tensor
from kernelry.problems.base import Arrays
from kernelry.runtime.device import Device
from kernelry.solvers import Buffer, NativeStep
from kernelry.solvers.buffers import Kind
from kernelry.solvers.solution import Step, buffers_of, sizes_of
from kernelry.testing.cases import Case
from kernelry.testing.fences import NAN_BYTE, Edge, fenced, surroundings_changed


class Fault(Exception):
    """A solver broke a promise."""


@attrs.frozen
class Harness:
    device: Device
    threads: int
    edge: Edge

    in_place: bool = False
    """Whether outputs take the memory of inputs, where the problem allows it."""

    def run(self, case: Case, inputs: Arrays) -> dict[str, np.ndarray]:
        """The outputs. Only a CPU's arrays are fenced."""
        problem, solution = case.problem, case.solution(self.threads)
        given = {name: self._place(inputs[name], t) for name, t in problem.inputs.items()}
        outputs = {name: self._place(t.blank(), t) for name, t in problem.outputs.items()}
        replaced = dict(problem.replaceable() if self.in_place else ())
        for output, name in replaced.items():
            outputs[output] = outputs[name] = given.pop(name)
        steps = solution.prepare + solution.steps
        if case.prepared and solution.prepare:
            constants = {name: given[name] for name in problem.constants if name in given}
            sizes = sizes_of(solution.prepare, Kind.PACKED)
            packed = {name: self._bytes(np.full(size, NAN_BYTE)) for name, size in sizes.items()}
            self._execute(solution.prepare, constants, packed)
            steps, given = solution.steps, given | packed
        self._execute(steps, given, outputs)
        for name, array in outputs.items():
            if self.device.kind == "cpu" and surroundings_changed(array):
                raise Fault(f"it wrote outside the elements of {name}")
        return {name: self.device.download(outputs[name]) for name in problem.outputs}

    def _place(self, values: np.ndarray, tensor: Tensor) -> Any:
        if self.device.kind == "cpu":
            return fenced(values, tensor, self.edge)
        return self.device.upload(np.broadcast_to(values, tensor.shape), tensor)

    def _bytes(self, content: np.ndarray) -> Any:
        return self._place(content.astype(np.uint8), Tensor.dense(content.shape, "uint8"))

    def _execute(
        self, steps: Sequence[Step], read: Mapping[str, Any], written: Mapping[str, Any]
    ) -> None:
        steps, contents = self._exposed(steps)
        arrays = {**read, **written}
        for name, size in sizes_of(steps, Kind.SHARED, Kind.PACKED).items():
            if name not in arrays:
                content = contents.get(name, np.full(size, NAN_BYTE, np.uint8))
                arrays[name] = self._bytes(content)
        before = {name: self.device.download(array).tobytes() for name, array in read.items()}
        self.device.link(steps, list(arrays), self.threads)(tuple(arrays.values()))
        for name, array in read.items():
            if self.device.download(array).tobytes() != before[name]:
                raise Fault(f"it modified {name}")

    def _exposed(self, steps: Sequence[Step]) -> tuple[list[Step], dict[str, np.ndarray]]:
        """The steps with shared buffers, which a caller can supply, for those the device would own.

        Also the content of the buffers that must start with one.
        """
        tables = list(dict.fromkeys(b.content for b in buffers_of(steps) if b.kind is Kind.TABLE))
        contents = {f"table {n}": np.frombuffer(table, np.uint8) for n, table in enumerate(tables)}
        for name, size in sizes_of(steps, Kind.COUNTERS).items():
            contents[f"counters {name}"] = np.zeros(size, np.uint8)

        def expose(value: Any, index: int) -> Any:
            match value:
                case Buffer(kind=Kind.TABLE):
                    name = f"table {tables.index(value.content)}"
                case Buffer(kind=Kind.COUNTERS):
                    name = f"counters {value.name}"
                case Buffer(kind=Kind.PRIVATE) if self.threads == 1:
                    name = f"private {index} {value.name}"
                case _:
                    return value
            return Buffer(Kind.SHARED, name, value.tensor, value.offset)

        exposed: list[Step] = []
        for index, step in enumerate(steps):
            arguments = {name: expose(value, index) for name, value in step.arguments}
            step = attrs.evolve(step, arguments=arguments, when=expose(step.when, index))
            # However short a step is, every thread gets some of it.
            exposed.append(attrs.evolve(step, seconds=1) if isinstance(step, NativeStep) else step)
        return exposed, contents

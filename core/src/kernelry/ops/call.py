"""A planned call: what every operator does with its arrays once the problem is known."""

from collections.abc import Mapping, MutableMapping
from typing import Any

from kernelry.errors import ArgumentError, ArgumentTypeError
from kernelry.ops.arrays import adopt, mark_written
from kernelry.problems import Problem, Tensor
from kernelry.runtime.device import Program
from kernelry.runtime.loading import load, load_prepared
from kernelry.solvers import Solution
from kernelry.tuning.choose import context_for, named_solvers, serve


class Call:
    """Runs a problem with one output on arrays that are laid out like those it was planned for."""

    def __init__(
        self,
        problem: Problem,
        inputs: Mapping[str, Tensor],
        solver: str | int | None,
        constants: Mapping[str, Any] | None = None,
        packings: MutableMapping[Any, Any] | None = None,
    ) -> None:
        """`inputs` describes the arrays of each call; a prepared layer gives its `constants`."""
        context = context_for(problem, prepared=constants is not None)
        self._device = device = context.device
        ((output_name, self._output),) = problem.outputs.items()
        wanted = [problem.inputs[name] for name in inputs]
        copied = [None if found.matches(t) else t for found, t in zip(inputs.values(), wanted)]
        device.check_room(str(problem), sum(t.nbytes for t in [self._output, *copied] if t))
        self._copied = copied if any(copied) else None
        self._allocate = device.allocator(self._output)

        names = [output_name, *inputs]

        def link(solution: Solution) -> Program:
            if constants is None:
                return load(solution, names, context)
            return load_prepared(solution, names, constants, context, packings)

        if self._output.size:
            self._program = serve(problem, context, solver, link)
        else:
            named_solvers(solver)
            self._program = link(Solution([]))

    def run(self, inputs: tuple[Any, ...], like: Any, out: Any) -> Any:
        """The result, in `out` if that is given, else as the kind of array that `like` is."""
        dense = inputs if self._copied is None else tuple(map(self._dense, inputs, self._copied))
        if out is not None:
            self._run_into(adopt("out", out, self._device)[1], inputs, dense)
            mark_written(out)
            return out
        result = self._allocate()
        self._program((result, *dense))
        return result if like is inputs[0] else self._device.restore(result, like)

    def _dense(self, array: Any, tensor: Tensor | None) -> Any:
        if tensor is None:
            return array
        copy = self._device.empty(tensor)
        self._device.copy(copy, array)
        return copy

    def _run_into(self, out: Any, inputs: tuple[Any, ...], dense: tuple[Any, ...]) -> None:
        device, wanted = self._device, self._output
        found = device.describe(out)
        if found.shape != wanted.shape:
            raise ArgumentError(f"out has shape {found.shape}, but the result has {wanted.shape}")
        if found.dtype != wanted.dtype:
            raise ArgumentTypeError(f"out is {found.dtype}, but the result is {wanted.dtype}")
        repeats = any(size > 1 and not stride for size, stride in zip(found.shape, found.strides))
        if not device.is_writable(out) or (repeats and found.size):
            raise ArgumentError("out is read-only or broadcast; pass an array that can be written")
        if found.matches(wanted) and not any(device.overlap(out, array) for array in inputs):
            self._program((out, *dense))
        else:
            result = self._allocate()
            self._program((result, *dense))
            device.copy(out, result)

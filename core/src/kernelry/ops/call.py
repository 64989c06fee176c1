"""A planned call: what every operator does with its arrays once the problem is known."""

from collections.abc import Callable, Mapping, MutableMapping, Sequence
from typing import Any

from kernelry.errors import ArgumentError, ArgumentTypeError
from kernelry.ops.arrays import adopt, mark_written
from kernelry.problems import Problem, Tensor
from kernelry.runtime.device import Program
from kernelry.runtime.loading import load, load_prepared
from kernelry.runtime.memo import Memo, fingerprint
from kernelry.solvers import PythonStep, Solution, operands
from kernelry.tuning.choose import context_for, named_solvers, serve

Posed = tuple[Problem, Mapping[str, str]]
"""A problem, and its names for those of the caller's arrays that it calls otherwise."""

_calls = Memo()


def call(
    pose: Callable[..., Posed],
    given: Mapping[str, Any],
    options: tuple[Any, ...],
    solver: str | int | None,
    out: Any,
) -> Any:
    """Run an operator on the arrays `given`. The result is the kind of array that the first is.

    Only for a call of a new kind, `pose` gets the device's name, the options and the arrays'
    descriptions by name, and says what the problem is.
    """
    device: Any = None
    arrays, key = [], [pose, fingerprint(options, solver), *given]
    for name, array in given.items():
        device, data = adopt(name, array, device)
        arrays.append(data)
        key.append(device.signature(data))
    planned = _calls.get(known := (device, *key))
    if planned is None:
        tensors = dict(zip(given, map(device.describe, arrays)))
        problem, names = pose(device.name, *options, **tensors)
        inputs = {names.get(name, name): tensor for name, tensor in tensors.items()}
        check_inputs(tensors, [problem.inputs[name] for name in inputs])
        planned = Call(problem, inputs, solver)
        _calls.remember(known, planned)
    return planned.run(tuple(arrays), next(iter(given.values())), out)


def check_inputs(tensors: Mapping[str, Tensor], wanted: Sequence[Tensor]) -> None:
    for (name, found), tensor in zip(tensors.items(), wanted):
        if found.dtype != tensor.dtype:
            raise ArgumentTypeError(
                f"{name} is {found.dtype}, but the other arrays call for {tensor.dtype}; convert it"
            )
        if found.shape != tensor.shape:
            raise ArgumentError(
                f"{name} has shape {found.shape}, but the other arrays call for {tensor.shape}"
            )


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

        if not problem.is_empty:
            self._program = serve(problem, context, solver, link)
        else:
            named_solvers(solver)
            clear = PythonStep(_clear, {"sums": operands(problem)[output_name]})
            self._program = link(Solution([clear] if self._output.size else []))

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


def _clear(sums: Any) -> None:
    sums[...] = 0  # Over an empty batch, they have no terms.

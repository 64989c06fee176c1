"""A planned call: what every operator does with its arrays once the problem is known."""

from collections.abc import Callable, Hashable, Mapping, MutableMapping, Sequence
from typing import Any

from kernelry.errors import ArgumentError, ArgumentTypeError
from kernelry.ops.arrays import adopt, mark_written
from kernelry.problems import Problem, Tensor
from kernelry.runtime.device import Device, Program
from kernelry.runtime.loading import load, load_prepared
from kernelry.runtime.memo import Memo, fingerprint
from kernelry.runtime.natives import natives
from kernelry.solvers import PythonStep, Solution, operands
from kernelry.tuning.choose import context_for, named_solvers, serve

SolverName = str | int | None

_calls = Memo()


def call(
    pose: Callable[..., Problem],
    given: Mapping[str, Any],
    options: tuple[Any, ...],
    solver: SolverName,
    out: Any = None,
    names: Mapping[str, str] = {},
) -> Any:
    """Run an operator on the arrays `given`. Results are the kind of array that the first is.

    Only for a call of a new kind, `pose` gets the device's name, the options and the arrays'
    descriptions by name, and says what the problem is. `names` has the problem's names for arrays
    that it calls otherwise. Several results make a tuple, and `out` is for the first.
    """
    if planned := _calls.get((pose, natives.key(given, out, options, solver))):
        return planned.run(given, given, out)
    device: Any = None
    adopted = {}
    for name, array in given.items():
        device, adopted[name] = adopt(name, array, device)
    target = None if out is None else adopt("out", out, device)[1]
    key = pose, key_of(device, adopted, target, options, solver)
    planned = _calls.get(key)
    if planned is None:
        tensors = {name: device.describe(array) for name, array in adopted.items()}
        problem = pose(device.name, *options, **tensors)
        inputs = {names.get(name, name): tensor for name, tensor in tensors.items()}
        check_inputs(tensors, [problem.inputs[name] for name in inputs])
        planned = Call(problem, inputs, solver, None if out is None else device.describe(target))
        _calls.remember(key, planned)
    return planned.run(adopted, given, out)


def key_of(device: Device, arrays: Mapping[str, Any], out: Any, *options: Any) -> Hashable:
    """Equal only for calls that can share a plan. The arrays are the device's own."""
    return natives.key(arrays, out, *options) or (
        device,
        fingerprint(*options),
        *arrays,
        *map(device.signature, arrays.values()),
        None if out is None else device.signature(out),
    )


def present(**arrays: Any) -> dict[str, Any]:
    """Those of some optional arrays that were given."""
    return {name: array for name, array in arrays.items() if array is not None}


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


def _first(arrays: Mapping[str, Any]) -> Any:
    return next(iter(arrays.values()))


def _check_out(found: Tensor, wanted: Tensor) -> None:
    if found.shape != wanted.shape:
        raise ArgumentError(f"out has shape {found.shape}, but the result has {wanted.shape}")
    if found.dtype != wanted.dtype:
        raise ArgumentTypeError(f"out is {found.dtype}, but the result is {wanted.dtype}")


class Call:
    """Runs a problem on arrays that are laid out like those it was planned for."""

    def __init__(
        self,
        problem: Problem,
        inputs: Mapping[str, Tensor],
        solver: SolverName,
        out: Tensor | None = None,
        constants: Mapping[str, Any] | None = None,
        packings: MutableMapping[Any, Any] | None = None,
    ) -> None:
        """`inputs` and `out` describe each call's arrays; a prepared layer gives `constants`."""
        named_solvers(solver)
        # The outputs that go into arrays of the caller's: `out`, and the inputs that are updated.
        places = {o: list(inputs).index(i) for o, i in problem.updates.items() if i in inputs}
        found = {name: inputs[problem.updates[name]] for name in places}
        if out:
            first = next(iter(problem.outputs))
            _check_out(out, problem.outputs[first])
            found[first] = out
        problem = problem.laid_out({**inputs, **found})
        context = context_for(problem, prepared=constants is not None)
        self._device = device = context.device

        wanted = [problem.inputs[name] for name in inputs]
        copied = [None if given.matches(t) else t for given, t in zip(inputs.values(), wanted)]
        made = [*problem.outputs.values(), *copied]
        device.check_room(str(problem), sum(tensor.nbytes for tensor in made if tensor))
        self._copied = copied if any(copied) else None
        self._allocators = [device.allocator(tensor) for tensor in problem.outputs.values()]
        self._targets = [
            _Target(problem, name, found[name], places.get(name), inputs) for name in found
        ]
        self._returned = [at for at, name in enumerate(problem.outputs) if name not in places]
        self._plain = len(problem.outputs) == 1 and not found and not self._copied
        self._allocate = self._allocators[0]
        names = [*problem.outputs, *inputs]

        def link(solution: Solution) -> Program:
            if constants is None:
                return load(solution, names, context)
            return load_prepared(solution, names, constants, context, packings)

        if not problem.is_empty:
            self._program = serve(problem, context, solver, link)
        else:
            fill = PythonStep(problem.fill_empty, operands(problem))
            self._program = link(Solution([fill] * any(t.size for t in problem.outputs.values())))

    def run(self, arrays: Mapping[str, Any], given: Mapping[str, Any], out: Any) -> Any:
        """`arrays` are the device's own views of those `given`."""
        if self._plain:
            result = self._allocate()
            self._program((result, *arrays.values()))
            return result if given is arrays else self._device.restore(result, _first(given))
        inputs = tuple(arrays.values())
        dense = inputs if self._copied is None else tuple(map(self._dense, inputs, self._copied))
        results = self._run_into(inputs, dense, tuple(given.values()), out)
        if given is not arrays:
            results = [self._device.restore(result, _first(given)) for result in results]
        if out is not None:
            results[0] = out
        return tuple(results) if len(results) > 1 else results[0]

    def _dense(self, array: Any, tensor: Tensor | None) -> Any:
        if tensor is None:
            return array
        copy = self._device.empty(tensor)
        self._device.copy(copy, array)
        return copy

    def _run_into(
        self, inputs: tuple[Any, ...], dense: tuple[Any, ...], given: tuple[Any, ...], out: Any
    ) -> list[Any]:
        device, direct, later = self._device, dict[int, Any](), dict[int, Any]()
        for target in self._targets:
            array = adopt("out", out, device)[1] if target.input is None else inputs[target.input]
            if target.is_broadcast or not device.is_writable(array):
                raise ArgumentError(
                    f"{target.name} is read-only or broadcast; pass an array that can be written"
                )
            clashes = any(
                device.overlap(array, other)
                and not (at in target.replaces and device.coincide(array, other))
                for at, other in enumerate(dense)
            )
            (direct if target.fits and not clashes else later)[target.output] = array
        results = [direct[at] if at in direct else new() for at, new in enumerate(self._allocators)]
        self._program((*results, *dense))
        for at, array in later.items():
            device.copy(array, results[at])
        for target in self._targets:
            mark_written(out if target.input is None else given[target.input])
        return [results[at] for at in self._returned]


class _Target:
    """An array of the caller's that receives an output: `out`, or else the input of that number."""

    def __init__(
        self,
        problem: Problem,
        output: str,
        found: Tensor,
        input: int | None,
        inputs: Mapping[str, Tensor],
    ) -> None:
        self.output, self.input = list(problem.outputs).index(output), input
        self.name = "out" if input is None else list(inputs)[input]
        self.fits = found.matches(problem.outputs[output])
        self.is_broadcast = found.size > 0 and any(
            size > 1 and not stride for size, stride in zip(found.shape, found.strides)
        )
        self.replaces = {
            at for at, name in enumerate(inputs) if (output, name) in problem.replaceable()
        }

"""A problem that is ready to run on arrays like those it was planned for."""

import functools
from collections.abc import Mapping, MutableMapping
from typing import Any, Self

import attrs

from kernelry.errors import ArgumentError, ArgumentTypeError
from kernelry.ops.arrays import mark_written
from kernelry.problems import Problem, Tensor
from kernelry.runtime.device import Program
from kernelry.runtime.loading import load, load_prepared
from kernelry.runtime.natives import natives
from kernelry.solvers import PythonStep, Solution, operands
from kernelry.tuning.choose import check_solver_name, context_for, serve

_OUT = "out"


@attrs.frozen
class _Target:
    """An array of the caller's that receives an output: `out`, or an input that is updated."""

    name: str
    fits: bool
    overlaps_itself: bool

    replaceable: tuple[bool, ...]
    """For each input, whether this may be it."""

    @classmethod
    def of(
        cls, problem: Problem, output: str, name: str, found: Tensor, inputs: Mapping[str, Tensor]
    ) -> Self:
        pairs = problem.replaceable()
        replaceable = tuple((output, each) in pairs for each in inputs)
        return cls(name, found.matches(problem.outputs[output]), found.overlaps_itself, replaceable)


def _check_out(found: Tensor, wanted: Tensor) -> None:
    if found.shape != wanted.shape:
        raise ArgumentError(f"out has shape {found.shape}, but the result has {wanted.shape}")
    if found.dtype != wanted.dtype:
        raise ArgumentTypeError(f"out is {found.dtype}, but the result is {wanted.dtype}")


class Plan:
    def __init__(
        self,
        problem: Problem,
        inputs: Mapping[str, Tensor],
        solver: str | int | None,
        out: Tensor | None = None,
        constants: Mapping[str, Any] | None = None,
        packings: MutableMapping[Any, Any] | None = None,
    ) -> None:
        """`inputs` and `out` describe each call's arrays; a prepared layer gives `constants`."""
        check_solver_name(solver)
        self._updated = [name for name in problem.updates.values() if name in inputs]
        given = {o: (name, inputs[name]) for o, name in problem.updates.items() if name in inputs}
        self._returned = len(problem.outputs) - len(given)
        if out:
            first = next(iter(problem.outputs))
            _check_out(out, problem.outputs[first])
            given[first] = _OUT, out
        problem = problem.laid_out({**inputs, **{o: found for o, (_, found) in given.items()}})
        context = context_for(problem, prepared=constants is not None)
        self._device = device = context.device

        wanted = [problem.inputs[name] for name in inputs]
        copied = [None if found.matches(t) else t for found, t in zip(inputs.values(), wanted)]
        made = [*problem.outputs.values(), *copied]
        device.check_room(str(problem), sum(tensor.nbytes for tensor in made if tensor))
        self._copied = copied if any(copied) else None
        # Those that are returned come first.
        outputs = sorted(problem.outputs, key=lambda name: name in problem.updates)
        self._outputs = [
            (
                device.allocator(problem.outputs[name]),
                _Target.of(problem, name, *given[name], inputs) if name in given else None,
            )
            for name in outputs
        ]

        def link(solution: Solution) -> Program:
            if constants is None:
                return load(solution, [*outputs, *inputs], context)
            return load_prepared(solution, [*outputs, *inputs], constants, context, packings)

        if not problem.is_empty:
            self._program = serve(problem, context, solver, link)
        else:
            fill = PythonStep(problem.fill_empty, operands(problem))
            self._program = link(Solution([fill] * any(t.size for t in problem.outputs.values())))

        if len(outputs) == 1 and not given and not self._copied:  # The usual call is all native.
            usual = functools.partial(natives.apply, self._outputs[0][0], self._program)
            self.run = usual  # type: ignore[method-assign]

    def run(self, arrays: dict[str, Any], out: Any) -> Any:
        """The result, or a tuple of several, from arrays of the device's own kind."""
        inputs = tuple(arrays.values())
        if self._copied:
            inputs = tuple(map(self._dense, inputs, self._copied))
        results, later = [], []
        for allocate, target in self._outputs:
            if target is None:
                results.append(allocate())
                continue
            array = out if target.name == _OUT else arrays[target.name]
            if target.fits and self._device.is_free(array, inputs, target.replaceable):
                results.append(array)
                continue
            self._check_target(target, array, arrays)
            results.append(allocate())
            later.append((array, results[-1]))
        self._program((*results, *inputs))
        for array, result in later:
            self._device.copy(array, result)
        if out is not None:
            results[0] = out
        return tuple(results[: self._returned]) if self._returned > 1 else results[0]

    def run_for(
        self, given: Mapping[str, Any], out: Any, adopted: dict[str, Any], adopted_out: Any
    ) -> Any:
        """Like `run`, with results of the kind that the first array `given` is."""
        found, like = self.run(adopted, adopted_out), next(iter(given.values()))
        for name in self._updated:
            mark_written(given[name])
        if out is not None:
            mark_written(out)
        if self._returned == 1:
            return self._device.restore(found, like) if out is None else out
        results = [self._device.restore(result, like) for result in found]
        return tuple(results) if out is None else (out, *results[1:])

    def _check_target(self, target: _Target, array: Any, arrays: Mapping[str, Any]) -> None:
        if target.overlaps_itself or not self._device.is_writable(array):
            raise ArgumentError(
                f"{target.name} is read-only or broadcast, or its axes interleave; pass an array "
                "that can be written"
            )
        for name in self._updated:
            if name != target.name and self._device.share_elements(array, arrays[name]):
                raise ArgumentError(f"{target.name} overlaps {name}; each needs memory of its own")

    def _dense(self, array: Any, tensor: Tensor | None) -> Any:
        if tensor is None:
            return array
        copy = self._device.empty(tensor)
        self._device.copy(copy, array)
        return copy

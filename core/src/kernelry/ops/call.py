"""What every operator does with its arguments: finds their plan, or makes it, and runs it."""

from collections.abc import Callable, Hashable, Mapping, Sequence
from typing import Any

from kernelry.errors import ArgumentError, ArgumentTypeError
from kernelry.ops.arrays import adopt
from kernelry.ops.plan import Plan
from kernelry.problems import Problem, Tensor
from kernelry.runtime.device import Device
from kernelry.runtime.memo import Memo, fingerprint
from kernelry.runtime.natives import natives

SolverName = str | int | None

_calls = Memo()


def call(
    pose: Callable[..., Problem],
    given: dict[str, Any],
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
        return planned.run(given, out)
    return _adopt_and_call(pose, given, options, solver, out, names)


def _adopt_and_call(
    pose: Callable[..., Problem],
    given: dict[str, Any],
    options: tuple[Any, ...],
    solver: SolverName,
    out: Any,
    names: Mapping[str, str],
) -> Any:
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
        planned = Plan(problem, inputs, solver, None if out is None else device.describe(target))
        _calls.remember(key, planned)
    return planned.run_for(given, out, adopted, target)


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

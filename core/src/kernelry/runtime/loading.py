"""Turns a solution into something to call, with its constants packed once or on every call."""

from collections.abc import Mapping, MutableMapping, Sequence
from typing import Any

import attrs

from kernelry.problems import Tensor
from kernelry.runtime.device import Program
from kernelry.solvers import Context, Solution
from kernelry.solvers.buffers import Kind
from kernelry.solvers.solution import Step, sizes_of


@attrs.frozen(eq=False)
class Packing:
    """What a solution's `prepare` steps made of the constants."""

    arrays: dict[str, Any]


def load(solution: Solution, names: Sequence[str], context: Context) -> Program:
    """A program that takes the named operands, prepares and runs."""
    return context.device.link(solution.prepare + solution.steps, names, context.threads)


def pack(prepare: Sequence[Step], constants: Mapping[str, Any], context: Context) -> Packing:
    device, sizes = context.device, sizes_of(prepare, Kind.PACKED)
    device.check_room("packing the constants", sum(sizes.values()))
    arrays = {name: device.empty(Tensor.dense((size,), "uint8")) for name, size in sizes.items()}
    if prepare:
        given = {**constants, **arrays}
        device.link(prepare, list(given), context.threads)(tuple(given.values()))
    return Packing(arrays)


def load_prepared(
    solution: Solution,
    names: Sequence[str],
    constants: Mapping[str, Any],
    context: Context,
    packings: MutableMapping[tuple[Step, ...], Packing] | None = None,
) -> Program:
    """A program that takes the named operands and holds the constants, which are packed now.

    `packings` has what was packed of the same constants before, and gets what is packed now.
    """
    packings = {} if packings is None else packings
    packing = packings.get(solution.prepare)
    if packing is None:
        packing = packings[solution.prepare] = pack(solution.prepare, constants, context)
    held = {**constants, **packing.arrays}
    program = context.device.link(solution.steps, [*names, *held], context.threads)
    return _Holding(program, tuple(held.values()), packing).run


@attrs.frozen
class _Holding:
    program: Program
    held: tuple[Any, ...]
    packing: Packing  # A layer's `packings` are weak: they last as long as a program uses them.

    def run(self, arrays: tuple[Any, ...]) -> None:
        self.program(arrays + self.held)

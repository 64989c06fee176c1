"""A Triton launch as data, which a solution can hold without importing Triton."""

import pkgutil
from typing import Any

import attrs

from kernelry.solvers import Buffer, PythonStep
from kernelry.solvers.solution import Items


@attrs.frozen
class Launch:
    """The function of a `PythonStep`. The device knows it, and goes past Triton's dispatcher."""

    kernel: str
    """As "module:function". Its first parameter is the array that it writes."""

    grid: tuple[int, int]

    numbers: Items
    """Ints and tuples of them. No compilation depends on their values."""

    constants: Items

    options: Items
    """For Triton's compiler, such as `num_warps`."""

    def __call__(self, **arrays: Any) -> None:
        kernel = pkgutil.resolve_name(self.kernel)
        kernel[self.grid](**arrays, **dict(self.numbers + self.constants + self.options))


def launch(kernel: str, grid: tuple[int, int], options: Items, **arguments: Any) -> PythonStep:
    """A step that runs a kernel. Arguments in capitals, and missing arrays, are compiled in.

    Numbers have 64 bits if `WIDE` is true, else 32.
    """
    buffers, numbers, constants = {}, [], []
    for name, value in arguments.items():
        if isinstance(value, Buffer):
            buffers[name] = value
        elif name.isupper() or value is None:
            constants.append((name, value))
        else:
            numbers.append((name, value))
    return PythonStep(Launch(kernel, grid, tuple(numbers), tuple(constants), options), buffers)


def divisor(value: int) -> tuple[int, int, int]:
    """A number, with the factor and the shift that divide by it: a GPU has no divider."""
    shift = 31 + (value - 1).bit_length()
    factor = -(-(1 << shift) // value)
    return value, factor - (1 << 32), shift  # The factor's top bit is set; int32 must hold it.

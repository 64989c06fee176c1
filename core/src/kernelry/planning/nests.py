"""The loops that visit every element of some arrays, whatever their strides."""

import math
from collections.abc import Iterable, Mapping
from typing import Self

import attrs

from kernelry.problems import Tensor
from kernelry.problems.tensor import Shape
from kernelry.solvers import Buffer, table


def broadcast_strides(tensor: Tensor, shape: Shape) -> Shape:
    """Those of the tensor when it is broadcast to a shape, by NumPy's rule."""
    own = (stride * (size > 1) for size, stride in zip(tensor.shape, tensor.strides))
    return (*[0] * (len(shape) - len(tensor.shape)), *own)


def known_stride(stride: int) -> int | None:
    """As a kernel's option: the strides that deserve code of their own, and None for the rest."""
    return stride if stride in (0, 1) else None


@attrs.frozen
class Loop:
    size: int

    strides: Mapping[str, int]
    """By the operand's name."""

    def continues(self, inner: "Loop") -> bool:
        """Whether the two can be one loop."""
        return all(self.strides[name] == inner.size * s for name, s in inner.strides.items())

    def encloses(self, other: "Loop") -> bool | None:
        """Whether it belongs outside, according to the first operand that moves along both."""
        pairs = ((abs(stride), abs(other.strides[name])) for name, stride in self.strides.items())
        return next((a > b for a, b in pairs if a and b and a != b), None)


@attrs.frozen
class Nest:
    names: tuple[str, ...]

    loops: tuple[Loop, ...]
    """From the outermost to the innermost. There are none for a single element."""

    @classmethod
    def of(
        cls, shape: Shape, strides: Mapping[str, Shape], axes: Iterable[int] | None = None
    ) -> Self:
        """The fewest loops over these axes, by default all, in the first operands' memory order."""
        loops: list[Loop] = []
        for axis in range(len(shape)) if axes is None else axes:
            loop = Loop(shape[axis], {name: steps[axis] for name, steps in strides.items()})
            if loop.size != 1:
                inside = (at for at, other in enumerate(loops) if loop.encloses(other))
                loops.insert(next(inside, len(loops)), loop)
        return cls.merged(strides, loops)

    @classmethod
    def merged(cls, names: Iterable[str], loops: Iterable[Loop]) -> Self:
        """The fewest loops that visit the elements in the same order as these do."""
        fewer: list[Loop] = []
        for loop in (loop for loop in loops if loop.size != 1):
            joined = fewer and fewer[-1].continues(loop)
            fewer.append(Loop(fewer.pop().size * loop.size, loop.strides) if joined else loop)
        return cls(tuple(names), tuple(fewer))

    @property
    def size(self) -> int:
        return math.prod(loop.size for loop in self.loops)

    @property
    def inner(self) -> Loop:
        return self.loops[-1] if self.loops else Loop(1, dict.fromkeys(self.names, 0))

    @property
    def outer(self) -> Self:
        """Without the innermost loop."""
        return attrs.evolve(self, loops=self.loops[:-1])

    def table(self) -> Buffer:
        """What `simd.nests` reads: the number of loops, then from the innermost on each one's size
        and strides. So one kernel serves any number of axes."""
        loops = self.loops[::-1] or (self.inner,)
        rows = ((loop.size, *(loop.strides[name] for name in self.names)) for loop in loops)
        return table([len(loops), *(word for row in rows for word in row)])

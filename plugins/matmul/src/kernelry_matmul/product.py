"""A problem reduced to what kernels need: a batch of matrices with steps."""

import functools
import math
from collections.abc import Mapping, Sequence
from typing import Any, Self

import attrs

from kernelry.planning.nests import Loop, Nest
from kernelry.problems import Matmul
from kernelry.problems.tensor import numpy_dtype
from kernelry.solvers import Buffer, operands, table

RESULTS = "y", "bias", "addend"
ROLES = "left", "right", "start", *RESULTS
"""Sums begin at `start`."""

_OPERANDS = {"y": "y", "left": "a", "right": "b", "bias": "bias", "addend": "residual"}
_ZEROS = 128  # more than any tile is wide


@attrs.frozen
class Matrices:
    """Steps count elements. Down or across a single element, they are 1."""

    buffer: Buffer
    batch: tuple[int, ...]
    down: int
    across: int

    @property
    def transposed(self) -> Self:
        return attrs.evolve(self, down=self.across, across=self.down)


@attrs.frozen
class Product:
    """y = activation(left @ right + bias + addend), for each index of `batch`."""

    batch: tuple[int, ...]
    rows: int
    depth: int
    columns: int
    matrices: Mapping[str, Matrices]
    activation: str | None
    dtype: str
    sum_dtype: str

    def __getitem__(self, role: str) -> Matrices:
        return self.matrices[role]

    @property
    def count(self) -> int:
        return math.prod(self.batch)

    @property
    def itemsize(self) -> int:
        return numpy_dtype(self.dtype).itemsize

    @property
    def transposed(self) -> Self:
        """The same results, as the product of the transposes in the other order."""
        other = {"left": "right", "right": "left"}
        matrices = {other.get(role, role): m.transposed for role, m in self.matrices.items()}
        return attrs.evolve(self, rows=self.columns, columns=self.rows, matrices=matrices)

    def having(self, **matrices: Matrices) -> Self:
        return attrs.evolve(self, matrices={**self.matrices, **matrices})

    def starting_at_bias(self) -> Self:
        """Itself, unless a tile can load the bias as it does unfinished sums."""
        bias = self.matrices.get("bias")
        if not bias or bias.across != 1 or self.dtype != self.sum_dtype:
            return self
        matrices = {"start" if role == "bias" else role: m for role, m in self.matrices.items()}
        return attrs.evolve(self, matrices=matrices)

    def arguments(self, roles: Sequence[str]) -> dict[str, Any]:
        """For `views_kernel`. A role that nothing plays gets zeros, with steps of 0."""
        found = {role: self.matrices.get(role) or self._zeros(role) for role in roles}
        loops = (
            Loop(size, {role: m.batch[axis] for role, m in found.items()})
            for axis, size in enumerate(self.batch)
        )
        return {
            **{role: m.buffer for role, m in found.items()},
            **{f"{role}_steps": (m.down, m.across) for role, m in found.items()},
            **{name: getattr(self, name) for name in ("count", "rows", "depth", "columns")},
            "batch": Nest.merged(roles, loops).table(),
            "present": ("bias" in self.matrices, "addend" in self.matrices),
            "adjacent": all(self[role].across == 1 for role in RESULTS if role in self.matrices),
        }

    def _zeros(self, role: str) -> Matrices:
        zeros = table([0] * _ZEROS, self.sum_dtype if role == "start" else self.dtype)
        return Matrices(zeros, (0,) * len(self.batch), 0, 0)


def dense_steps(batch: Sequence[int], size: int) -> tuple[int, ...]:
    """For matrices of that size that follow each other. An axis of one is broadcast."""
    return tuple(size * math.prod(batch[at + 1 :]) * (n > 1) for at, n in enumerate(batch))


@functools.lru_cache(maxsize=16)  # Every hook of every solver asks.
def product_of(problem: Matmul) -> Product:
    """Batch axes along which one factor stays become more rows or columns, if their steps fit."""
    buffers = operands(problem)
    names = {role: name for role, name in _OPERANDS.items() if name in buffers}
    strides = {role: problem.matrix_strides(name) for role, name in names.items()}
    down = Loop(problem.left[-2], {role: s[-2] for role, s in strides.items()} | {"right": 0})
    across = Loop(problem.right[-1], {role: s[-1] for role, s in strides.items()} | {"left": 0})
    batch: list[Loop] = []
    for loop in reversed(Nest.of(problem.batch, strides).loops):
        if not loop.strides["right"] and (joined := _joined(loop, down)):
            down = joined
        elif not loop.strides["left"] and (joined := _joined(loop, across)):
            across = joined
        else:
            batch.insert(0, loop)
    deep = Loop(problem.left[-1], {"left": strides["left"][-1], "right": strides["right"][-2]})
    sides = {"left": (down, deep), "right": (deep, across)}
    matrices = {
        role: Matrices(
            buffers[name],
            tuple(loop.strides[role] for loop in batch),
            *(s.strides[role] if s.size > 1 else 1 for s in sides.get(role, (down, across))),
        )
        for role, name in names.items()
    }
    return Product(
        tuple(loop.size for loop in batch), down.size, deep.size, across.size, matrices,
        problem.activation, problem.dtype, problem.sum_dtype,
    )  # fmt: skip


def _joined(outer: Loop, inner: Loop) -> Loop | None:
    only, *more = Nest.merged(outer.strides, (outer, inner)).loops
    return None if more else only

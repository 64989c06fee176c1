"""Operations that move elements and change no bit of them."""

from collections.abc import Mapping
from typing import Any

import attrs
import numpy as np

from kernelry.errors import ArgumentError
from kernelry.problems import dtypes, forms
from kernelry.problems import fields as f
from kernelry.problems.base import Problem, normal
from kernelry.problems.members import MEMBERS, Members
from kernelry.problems.operation import Operation
from kernelry.problems.tensor import Shape, Tensor

_INTEGERS = tuple(f"{sign}int{bits}" for bits in (8, 16, 32, 64) for sign in ("", "u"))


@attrs.frozen(kw_only=True)
class Copy(Operation):
    served = (*dtypes.FLOATS, *_INTEGERS, "bool")

    def sample(self, random: np.random.Generator, spread: float = 1) -> dict[str, np.ndarray]:
        def draw(tensor: Tensor) -> np.ndarray:
            if tensor.dtype in dtypes.FLOATS:
                return normal(tensor, random, spread)
            low = 0 if tensor.dtype.startswith("u") else -100
            return random.integers(low, 100, tensor.shape).astype(tensor.dtype)

        return {name: draw(tensor) for name, tensor in self.inputs.items()}

    def tolerance(self, exact: bool) -> float:
        return 0


@attrs.frozen(kw_only=True)
class Concat(Copy):
    """Joins arrays along an axis. As in torch, members of the shape (0,) fit any others."""

    primitive = "concat"

    x: Members
    axis: int = 0

    @property
    def members(self) -> dict[str, Shape]:
        """Those that have a say in the result's shape."""
        return {n: shape for n, shape in zip(MEMBERS, self.x) if shape != (0,)} or {"x0": (0,)}

    @property
    def rank(self) -> int:
        return len(next(iter(self.members.values())))

    def checked(self) -> Mapping[str, Any]:
        first, *others = self.members.values()
        axis = f.axis_of("axis", self.axis, first)
        for shape in others:
            if len(shape) != len(first) or any(
                a != b for at, (a, b) in enumerate(zip(first, shape)) if at != axis
            ):
                raise ArgumentError(
                    f"the arrays have the shapes {first} and {shape}, which cannot be joined along "
                    f"axis={self.axis}; their other sizes must be equal"
                )
        return {"axis": axis}

    def with_batch(self, batch: int) -> Problem:
        return attrs.evolve(self, x=tuple((batch, *shape[1:]) for shape in self.x))

    def dense_inputs(self) -> dict[str, Tensor]:
        return dict(zip(MEMBERS, map(self.tensor, self.x)))

    def dense_outputs(self) -> dict[str, Tensor]:
        shapes = self.members.values()
        y = [sum(sizes) if at == self.axis else sizes[0] for at, sizes in enumerate(zip(*shapes))]
        return {"y": self.tensor(tuple(y))}

    @property
    def is_empty(self) -> bool:
        return not self.outputs["y"].size

    def compute(self, **inputs: np.ndarray) -> dict[str, np.ndarray]:
        return {"y": np.concatenate([inputs[name] for name in self.members], self.axis)}


@attrs.frozen(kw_only=True)
class Shuffle(Copy):
    """Cuts an axis into `groups` runs, and takes an element of each in turn."""

    primitive = "shuffle"

    x: forms.Sizes
    groups: int
    axis: int = 1

    @property
    def group_size(self) -> int:
        return self.x[self.axis] // self.groups

    def checked(self) -> Mapping[str, Any]:
        axis = f.axis_of("axis", self.axis, self.x)
        if self.x[axis] % f.whole_number("groups", self.groups, 1):
            raise ArgumentError(
                f"groups={self.groups} does not divide the {self.x[axis]} elements along "
                f"axis={self.axis} of x; use a divisor"
            )
        return {"axis": axis}

    def dense_inputs(self) -> dict[str, Tensor]:
        return {"x": self.tensor(self.x)}

    def dense_outputs(self) -> dict[str, Tensor]:
        return {"y": self.tensor(self.x)}

    def compute(self, **inputs: np.ndarray) -> dict[str, np.ndarray]:
        order = np.arange(self.x[self.axis]).reshape(self.groups, self.group_size).T
        return {"y": inputs["x"].take(order.ravel(), self.axis)}

    def gradients(self) -> list[Problem]:
        return [attrs.evolve(self, groups=max(self.group_size, 1), strides=())]

"""Arithmetic between arrays, which are broadcast by NumPy's rule."""

import functools
from collections.abc import Mapping
from typing import Any, ClassVar

import attrs
import numpy as np

from kernelry.errors import ArgumentError
from kernelry.problems import fields as f
from kernelry.problems import forms
from kernelry.problems.activations import ACTIVATIONS
from kernelry.problems.base import Arrays, Problem
from kernelry.problems.members import MEMBERS, Members, with_batch
from kernelry.problems.operation import Operation
from kernelry.problems.tensor import Shape, Tensor, broadcast

BINARY_KINDS: dict[str, Any] = {
    "add": np.add,
    "sub": np.subtract,
    "mul": np.multiply,
    "div": np.divide,
    "min": np.minimum,
    "max": np.maximum,
}


def broadcast_shape(name: str, shapes: tuple[Shape, ...]) -> Shape:
    if (shape := broadcast(*shapes)) is None:
        raise ArgumentError(
            f"{name} have the shapes {' and '.join(map(str, shapes))}, which do not broadcast; "
            "counted from the last axis, their sizes must be equal or 1"
        )
    return shape


@attrs.frozen(kw_only=True)
class Binary(Operation):
    """y = activation(a `kind` b). A NaN in either operand wins a minimum or a maximum."""

    primitive = "binary"
    in_place: ClassVar = {"y": ("a", "b")}

    a: forms.Sizes
    b: forms.Sizes
    kind: str = "add"
    activation: str | None = None

    number: str | None = None
    """The operand, if any, that is a plain number: it has no axes, and is given in float64."""

    @property
    def y(self) -> Shape:
        return broadcast_shape("a and b", (self.a, self.b))

    @property
    def rank(self) -> int:
        return len(self.y)

    def checked(self) -> Mapping[str, Any]:
        f.one_of("kind", self.kind, BINARY_KINDS)
        if self.activation is not None:
            f.one_of("activation", self.activation, ACTIVATIONS)
        if self.number is not None and getattr(self, f.one_of("number", self.number, ("a", "b"))):
            raise ArgumentError(f"number={self.number} has no axes; give {self.number}=()")
        return {}

    def with_batch(self, batch: int) -> Problem:
        a, b = with_batch((self.a, self.b), batch)
        return attrs.evolve(self, a=a, b=b)

    def dense_inputs(self) -> dict[str, Tensor]:
        return {
            name: self.tensor(shape, "float64" if name == self.number else None)
            for name, shape in (("a", self.a), ("b", self.b))
        }

    def dense_outputs(self) -> dict[str, Tensor]:
        return {"y": self.tensor(self.y)}

    def sample(self, random: np.random.Generator, spread: float = 1) -> dict[str, np.ndarray]:
        a, b = super().sample(random, spread).values()
        if self.kind == "div":  # One huge quotient would hide the errors of all others.
            b[abs(b) < 0.25] = 1
        return {"a": a, "b": b}

    def compute(self, **inputs: np.ndarray) -> dict[str, np.ndarray]:
        y = BINARY_KINDS[self.kind](inputs["a"], inputs["b"])
        return {"y": ACTIVATIONS[self.activation](y) if self.activation else y}

    @property
    def forward_shapes(self) -> tuple[Shape, Shape | None, Shape]:
        return self.a, self.b, self.y


@attrs.frozen(kw_only=True)
class Sum(Operation):
    """y = x0 + x1 + ..., from the left, and rounded to a half type only at the end."""

    primitive = "sum"
    in_place: ClassVar = {"y": MEMBERS}

    x: Members

    @property
    def y(self) -> Shape:
        return broadcast_shape("the arrays", self.x)

    @property
    def rank(self) -> int:
        return len(self.y)

    def with_batch(self, batch: int) -> Problem:
        return attrs.evolve(self, x=with_batch(self.x, batch))

    def dense_inputs(self) -> dict[str, Tensor]:
        return dict(zip(MEMBERS, map(self.tensor, self.x)))

    def dense_outputs(self) -> dict[str, Tensor]:
        return {"y": self.tensor(self.y)}

    @property
    def flops(self) -> int:
        return len(self.x) * self.outputs["y"].size

    def compute(self, **inputs: np.ndarray) -> dict[str, np.ndarray]:
        return {"y": functools.reduce(np.add, inputs.values())}

    def yardstick(self, inputs: Arrays) -> dict[str, np.ndarray]:
        return self.reference({name: abs(array) for name, array in inputs.items()})

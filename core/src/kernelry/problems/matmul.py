"""Matrix products, by the rules of `np.matmul`."""

import functools
import math
from collections.abc import Mapping
from typing import Any, ClassVar

import attrs
import numpy as np

from kernelry.errors import ArgumentError
from kernelry.problems import fields as f
from kernelry.problems import forms
from kernelry.problems.activations import ACTIVATIONS
from kernelry.problems.base import Arrays, Problem
from kernelry.problems.members import with_batch
from kernelry.problems.operation import Operation
from kernelry.problems.reduction import Reduce
from kernelry.problems.tensor import Shape, Tensor, broadcast

_PARTIAL_BYTES = 8 << 20


def _swapped(values: Shape, transpose: bool) -> Shape:
    return (*values[:-2], *reversed(values[-2:])) if transpose else values


@attrs.frozen(kw_only=True)
class Matmul(Operation):
    """y = activation(a @ b + bias + residual). The bias broadcasts to y.

    `a` and `b` are the arrays' own shapes, before their last two axes are transposed.
    """

    primitive: ClassVar[str] = "matmul"
    constants: ClassVar[tuple[str, ...]] = ("b", "bias")
    keeps_subnormals: ClassVar[bool] = False

    a: forms.Sizes
    b: forms.Sizes
    transpose_a: bool = False
    transpose_b: bool = False
    bias: forms.Sizes | None = None
    activation: str | None = None
    residual: bool = False

    def checked(self) -> Mapping[str, Any]:
        for name, shape in ("a", self.a), ("b", self.b):
            if not shape:
                raise ArgumentError(f"{name} has shape (); give it one axis at least")
        if self.left[-1] != self.right[-2]:
            raise ArgumentError(
                f"a has shape {self.a} and b {self.b}, so rows of {self.left[-1]} values meet "
                f"columns of {self.right[-2]}; make them equal, or transpose one"
            )
        if broadcast(self.a[:-2], self.b[:-2]) is None:
            raise ArgumentError(
                f"the batch axes of a, {self.a[:-2]}, and of b, {self.b[:-2]}, do not broadcast; "
                "make each pair equal, or one of the two 1"
            )
        if self.bias is not None and broadcast(self.bias, self.y) != self.y:
            raise ArgumentError(
                f"bias has shape {self.bias}, which does not broadcast to the result's {self.y}; "
                f"give one such as {self.y[-1:]}"
            )
        if self.activation is not None:
            f.one_of("activation", self.activation, ACTIVATIONS)
        return {
            "transpose_a": self.transpose_a and len(self.a) > 1,
            "transpose_b": self.transpose_b and len(self.b) > 1,
        }

    @property
    def left(self) -> Shape:
        """a as matrices: (batch..., rows, depth)."""
        return _swapped(self.a, self.transpose_a) if len(self.a) > 1 else (1, *self.a)

    @property
    def right(self) -> Shape:
        """b as matrices: (batch..., depth, columns)."""
        return _swapped(self.b, self.transpose_b) if len(self.b) > 1 else (*self.b, 1)

    @functools.cached_property
    def batch(self) -> Shape:
        return broadcast(self.a[:-2], self.b[:-2]) or ()

    @functools.cached_property
    def y(self) -> Shape:
        rows, columns = self.left[-2:-1] * (len(self.a) > 1), self.right[-1:] * (len(self.b) > 1)
        return self.batch + rows + columns

    @property
    def rank(self) -> int:
        return len(self.y)

    def matrix_strides(self, name: str) -> Shape:
        """An operand's, along each axis of `batch` and then down and across its matrices."""
        tensor = self.operands[name]
        strides = [stride * (size > 1) for size, stride in zip(tensor.shape, tensor.strides)]
        if name not in ("a", "b"):
            strides[:0] = [0] * (self.rank - len(strides))
        if len(self.b) == 1 and name != "a":
            strides.append(0)
        if len(self.a) == 1 and name != "b":
            strides.insert(-1, 0)
        transpose = {"a": self.transpose_a, "b": self.transpose_b}.get(name, False)
        return _swapped((*[0] * (len(self.batch) + 2 - len(strides)), *strides), transpose)

    def with_batch(self, batch: int) -> Problem:
        """That of a stack of matrices, or else the rows of a."""
        if len(self.b) > 2:
            a, b = with_batch((self.a, self.b), batch)
            return attrs.evolve(self, a=a, b=b)
        rows = (batch, *self.left[1:])
        return attrs.evolve(self, a=_swapped(rows, self.transpose_a))

    def dense_inputs(self) -> dict[str, Tensor]:
        residual = self.y if self.residual else None
        shapes = {"a": self.a, "b": self.b, "bias": self.bias, "residual": residual}
        return {name: self.tensor(shape) for name, shape in shapes.items() if shape is not None}

    def dense_outputs(self) -> dict[str, Tensor]:
        return {"y": self.tensor(self.y)}

    @property
    def flops(self) -> int:
        return 2 * math.prod(self.y) * self.left[-1]

    @property
    def partial_bytes(self) -> int:
        return _PARTIAL_BYTES + self.inputs["b"].nbytes // 16

    @property
    def forward_shapes(self) -> tuple[Shape, Shape, Shape]:
        return self.a, self.b, self.y

    def gradients(self) -> list[Problem]:
        """Those of a, b and the bias. Where one matrix b meets a whole batch, its product sums over
        the batch too; over other broadcast axes, a factor's gradient is left unsummed."""
        left, right = self.left, self.right
        dy = (*self.batch, left[-2], right[-1])
        a, b = (self.a if len(self.a) > 1 else left), (self.b if len(self.b) > 1 else right)
        if len(b) == 2 and not self.transpose_a:
            a, dy = ((math.prod(shape[:-1]), shape[-1]) for shape in (a, dy))

        def product(x: Shape, flip_x: bool, z: Shape, flip_z: bool, flip: bool) -> Matmul:
            if flip:  # The gradient is laid out like its operand.
                x, flip_x, z, flip_z = z, not flip_z, x, not flip_x
            return Matmul(
                a=x, b=z, transpose_a=flip_x, transpose_b=flip_z, dtype=self.dtype,
                device=self.device,
            )  # fmt: skip

        return [
            product(dy, False, b, not self.transpose_b, self.transpose_a),
            product(a, not self.transpose_a, dy, False, self.transpose_b),
            *self._bias_gradient(),
        ]

    def _bias_gradient(self) -> list[Problem]:
        sizes = self.y if self.bias is None else (1,) * (self.rank - len(self.bias)) + self.bias
        axes = tuple(axis for axis, size in enumerate(sizes) if size != self.y[axis])
        if not axes:
            return []
        return [Reduce(x=self.y, kind="sum", axes=axes, dtype=self.dtype, device=self.device)]

    def sample(self, random: np.random.Generator, spread: float = 1) -> dict[str, np.ndarray]:
        """b is scaled, so that the sums have that spread."""
        values = super().sample(random)
        values["b"] *= values["b"].dtype.type(spread / math.sqrt(self.terms))
        return values

    def compute(self, **inputs: np.ndarray) -> dict[str, np.ndarray]:
        a, b = inputs["a"], inputs["b"]
        y = (a.mT if self.transpose_a else a) @ (b.mT if self.transpose_b else b)
        y = y + inputs.get("bias", 0) + inputs.get("residual", 0)
        return {"y": ACTIVATIONS[self.activation](y) if self.activation else y}

    def yardstick(self, inputs: Arrays) -> dict[str, np.ndarray]:
        return Problem.yardstick(attrs.evolve(self, activation=None), inputs)

    def fill_empty(self, **arrays: Any) -> None:
        """Without depth, the product is 0 and the rest remains."""
        arrays["y"][...] = self.reference({name: arrays[name] for name in self.inputs})["y"]

"""Batch normalisation: what all its problems share, and inference."""

import math
from collections.abc import Mapping
from typing import Any, ClassVar

import attrs
import numpy as np

from kernelry.errors import ArgumentError, ArgumentTypeError
from kernelry.problems import fields as f
from kernelry.problems import forms
from kernelry.problems.activations import ACTIVATIONS
from kernelry.problems.base import Arrays
from kernelry.problems.operation import Operation
from kernelry.problems.tensor import Shape, Tensor

MODES = "spatial", "per_activation"
_VARIANCES = "var", "running_var"


@attrs.frozen(kw_only=True)
class Normalizing(Operation):
    """Takes a scale, a bias and statistics for each channel."""

    eps: float = 1e-5
    scale: bool = False
    bias: bool = False

    parameter_dtype: str | None = None
    """That of scale, bias and their gradients, if it is float32 and the data's is not."""

    statistics_dtype: str | None = None
    """The same for the running mean and variance."""

    def checked(self) -> Mapping[str, Any]:
        if not 0 <= self.eps < math.inf:
            raise ArgumentError(f"eps={self.eps:g} must be finite and at least 0")
        found = {"parameter_dtype": self.parameter_dtype, "statistics_dtype": self.statistics_dtype}
        for dtype, arrays in zip(found.values(), ("scale and bias", "mean and variance")):
            if dtype not in (None, self.dtype, self.sum_dtype):
                choices = " or ".join(dict.fromkeys((self.dtype, self.sum_dtype)))
                raise ArgumentTypeError(
                    f"{arrays} are {dtype}, but the data is {self.dtype}; convert them to {choices}"
                )
        return {name: None if dtype == self.dtype else dtype for name, dtype in found.items()}

    def sample(self, random: np.random.Generator, spread: float = 1) -> dict[str, np.ndarray]:
        inputs = super().sample(random, spread)
        for name in inputs.keys() & _VARIANCES:
            inputs[name] = (abs(inputs[name]) + 0.25).astype(inputs[name].dtype)
        return inputs


@attrs.frozen(kw_only=True)
class OverBatch(Normalizing):
    """What inference and both directions of training have in common."""

    x: forms.Sizes

    mode: str = "spatial"
    """With "per_activation", each position of each channel has statistics of its own."""

    activation: str | None = None

    def checked(self) -> Mapping[str, Any]:
        if not 2 <= len(self.x) <= 5:
            raise ArgumentError(
                f"x has shape {self.x}; give it a batch, channels and up to three spatial axes"
            )
        f.one_of("mode", self.mode, MODES)
        if self.activation is not None:
            f.one_of("activation", self.activation, ACTIVATIONS)
        return super().checked()

    @property
    def axes(self) -> Shape:
        """Those that statistics are taken over."""
        return (0, *range(2, self.rank)) if self.mode == "spatial" else (0,)

    @property
    def count(self) -> int:
        """The values that share a mean."""
        return math.prod(self.x[axis] for axis in self.axes)

    @property
    def parameter_shape(self) -> Shape:
        return self.x[1:2] if self.mode == "spatial" else self.x[1:]

    @property
    def forward_shapes(self) -> tuple[Shape, Shape | None, Shape]:
        return self.x, self.parameter_shape, self.x

    def fields(self) -> dict[str, str]:
        return {"x": ""} | super().fields()  # The shape leads the text.

    def _vectors(self, dtype: str | None, **present: bool) -> dict[str, Tensor]:
        """Operands with a value for each mean. Their axes lie in the same order as those of x."""
        order = tuple(axis - 1 for axis in self.layout if axis not in self.axes)
        tensor = Tensor.ordered(self.parameter_shape, dtype or self.dtype, order)
        return {name: tensor for name in present if present[name]}

    def _saved(self) -> dict[str, Tensor]:
        """What training hands to its backward pass."""
        return self._vectors(self.sum_dtype, mean=True, inv_std=True)

    def _x_and_parameters(self) -> dict[str, Tensor]:
        parameters = self._vectors(self.parameter_dtype, scale=self.scale, bias=self.bias)
        return {"x": self.tensor(self.x)} | parameters

    def _spread(self, inputs: Arrays) -> dict[str, Any]:
        """In float64 and with the axes of x. A scale or bias that is missing changes nothing."""
        return {"scale": 1.0, "bias": 0.0} | {
            name: np.expand_dims(array.astype("f8"), () if name in ("x", "dy") else self.axes)
            for name, array in inputs.items()
        }

    def _shaped(self, found: Arrays) -> dict[str, np.ndarray]:
        return {name: found[name].reshape(tensor.shape) for name, tensor in self.outputs.items()}

    def _mean(self, values: np.ndarray) -> np.ndarray:
        return values.mean(self.axes, keepdims=True)

    def _statistics(self, given: Arrays) -> tuple[np.ndarray, np.ndarray]:
        """The mean and inv_std that x is normalised with."""
        if "inv_std" in given:
            return given["mean"], given["inv_std"]
        if "var" in given:
            return given["mean"], 1 / np.sqrt(given["var"] + self.eps)
        variance = given["x"].var(self.axes, keepdims=True)
        return self._mean(given["x"]), 1 / np.sqrt(variance + self.eps)

    def _line(self, given: Arrays) -> np.ndarray:
        """The result before the activation."""
        mean, inv_std = self._statistics(given)
        return (given["x"] - mean) * inv_std * given["scale"] + given["bias"]

    def _forward(self, given: Arrays) -> dict[str, np.ndarray]:
        mean, inv_std = self._statistics(given)
        y = self._line({**given, "mean": mean, "inv_std": inv_std})
        y = ACTIVATIONS[self.activation](y) if self.activation else y
        return {"y": y, "mean": mean, "inv_std": inv_std}

    def yardstick(self, inputs: Arrays) -> dict[str, np.ndarray]:
        found, bias = super().yardstick(inputs), self._spread(inputs)["bias"]
        return found | {"y": found["y"] + abs(bias)}


@attrs.frozen(kw_only=True)
class BatchNorm(OverBatch):
    """With statistics that are given."""

    primitive = "batch_norm"
    in_place: ClassVar = {"y": ("x",)}

    def dense_inputs(self) -> dict[str, Tensor]:
        return self._x_and_parameters() | self._vectors(self.statistics_dtype, mean=True, var=True)

    def dense_outputs(self) -> dict[str, Tensor]:
        return {"y": self.tensor(self.x)}

    def compute(self, **inputs: np.ndarray) -> dict[str, np.ndarray]:
        return self._shaped(self._forward(self._spread(inputs)))

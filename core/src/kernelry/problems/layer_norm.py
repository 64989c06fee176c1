"""Layer normalisation over the last axes, and its gradients."""

import math
from collections.abc import Mapping
from typing import Any, ClassVar

import attrs
import numpy as np

from kernelry.errors import ArgumentError, ArgumentTypeError
from kernelry.problems import fields as f
from kernelry.problems import forms
from kernelry.problems.base import Arrays, Problem
from kernelry.problems.operation import Operation
from kernelry.problems.tensor import Shape, Tensor, numpy_dtype


@attrs.frozen(kw_only=True)
class OverLastAxes(Operation):
    """What both directions have in common."""

    x: forms.Sizes

    axis: int = -1
    """The first of the axes that are normalised."""

    eps: float = 1e-5
    scale: bool = False

    statistics: bool = False
    """Whether mean and inv_std are operands: results of the forward pass, inputs of the other."""

    parameter_dtype: str | None = None
    """That of scale, bias and their gradients, if it is float32 and the data's is not."""

    def checked(self) -> Mapping[str, Any]:
        if not 0 <= self.eps < math.inf:
            raise ArgumentError(f"eps={self.eps:g} must be finite and at least 0")
        if self.parameter_dtype not in (None, self.dtype, "float32"):
            raise ArgumentTypeError(
                f"scale and bias are {self.parameter_dtype}, but x is {self.dtype}; convert them "
                "to the type of x, or to float32"
            )
        return {
            "axis": f.axis_of("axis", self.axis, self.x),
            "parameter_dtype": None if self.parameter_dtype == self.dtype else self.parameter_dtype,
        }

    @property
    def axes(self) -> Shape:
        return tuple(range(self.axis, self.rank))

    @property
    def forward_shapes(self) -> tuple[Shape, Shape | None, Shape]:
        return self.x, self.x[self.axis :] if self.scale else None, self.x

    def _parameters(self, **present: bool) -> dict[str, Tensor]:
        tensor = self.tensor(self.x[self.axis :], self.parameter_dtype)
        return {name: tensor for name in present if present[name]}

    def _statistics(self) -> dict[str, Tensor]:
        tensor = self.tensor(self.x[: self.axis] + (1,) * len(self.axes), self.sum_dtype)
        return {"mean": tensor, "inv_std": tensor} if self.statistics else {}

    def _mean(self, values: np.ndarray) -> np.ndarray:
        return values.mean(self.axes, keepdims=True)

    def _measure(self, x: np.ndarray) -> dict[str, np.ndarray]:
        mean = self._mean(x)
        return {"mean": mean, "inv_std": (self._mean((x - mean) ** 2) + self.eps) ** -0.5}


@attrs.frozen(kw_only=True)
class LayerNorm(OverLastAxes):
    primitive = "layer_norm"
    in_place: ClassVar = {"y": ("x",)}

    bias: bool = False

    def dense_inputs(self) -> dict[str, Tensor]:
        return {"x": self.tensor(self.x)} | self._parameters(scale=self.scale, bias=self.bias)

    def dense_outputs(self) -> dict[str, Tensor]:
        return {"y": self.tensor(self.x)} | self._statistics()

    def compute(self, **inputs: np.ndarray) -> dict[str, np.ndarray]:
        found = self._measure(inputs["x"])
        normalised = (inputs["x"] - found["mean"]) * found["inv_std"]
        found["y"] = normalised * inputs.get("scale", 1) + inputs.get("bias", 0)
        return {name: found[name] for name in self.outputs}

    def fill_empty(self, **arrays: Any) -> None:
        for name in self.outputs:
            arrays[name][...] = math.nan  # the statistics of no values

    def yardstick(self, inputs: Arrays) -> dict[str, np.ndarray]:
        found, wide = super().yardstick(inputs), {n: abs(a.astype("f8")) for n, a in inputs.items()}
        found["y"] = found["y"] + wide.get("scale", 0) + wide.get("bias", 0)
        return found | {"mean": self._mean(wide["x"])}

    def gradients(self) -> list[Problem]:
        shared = {field.name: getattr(self, field.name) for field in attrs.fields(OverLastAxes)}
        shared.update(statistics=True, strides=())
        return [LayerNormBackward(**shared)]


@attrs.frozen(kw_only=True)
class LayerNormBackward(OverLastAxes):
    primitive = "layer_norm_backward"
    in_place: ClassVar = {"dx": ("x", "dy")}

    def dense_inputs(self) -> dict[str, Tensor]:
        data = dict.fromkeys(("x", "dy"), self.tensor(self.x))
        return data | self._parameters(scale=self.scale) | self._statistics()

    def dense_outputs(self) -> dict[str, Tensor]:
        return {"dx": self.tensor(self.x)} | self._parameters(dscale=True, dbias=True)

    @property
    def partial_bytes(self) -> int:
        """Room for statistics that were not saved. Beside very short rows they are not small."""
        return 0 if self.statistics else 16 * math.prod(self.x[: self.axis])

    def _gradients(self, inputs: Arrays, magnitudes: bool = False) -> dict[str, np.ndarray]:
        """With `magnitudes`, no term cancels another."""
        known = inputs if self.statistics else self._measure(inputs["x"])
        inv_std, dy, leading = known["inv_std"], inputs["dy"], tuple(range(self.axis))
        h, g = (inputs["x"] - known["mean"]) * inv_std, dy * inputs.get("scale", 1)
        if magnitudes:
            inv_std, dy, h, g = abs(inv_std), abs(dy), abs(h) + 1, abs(g)
        common = self._mean(g) + h * self._mean(g * h)
        return {
            "dx": inv_std * (g + common if magnitudes else g - common),
            "dscale": (dy * h).sum(leading),
            "dbias": dy.sum(leading),
        }

    def compute(self, **inputs: np.ndarray) -> dict[str, np.ndarray]:
        return self._gradients(inputs)

    def sample(self, random: np.random.Generator, spread: float = 1) -> dict[str, np.ndarray]:
        inputs = super().sample(random, spread)
        measured = self._measure(self.inputs["x"].holding(inputs["x"]).astype("f8"))
        dtype = numpy_dtype(self.sum_dtype)
        return inputs | {name: measured[name].astype(dtype) for name in self._statistics()}

    def yardstick(self, inputs: Arrays) -> dict[str, np.ndarray]:
        with np.errstate(all="ignore"):
            return self._gradients({n: a.astype("f8") for n, a in inputs.items()}, magnitudes=True)

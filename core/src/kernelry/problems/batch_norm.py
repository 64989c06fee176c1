"""Batch normalisation: inference, training, and folding into the weights before it."""

import math
from collections.abc import Mapping
from typing import Any, ClassVar

import attrs
import numpy as np

from kernelry.errors import ArgumentError, ArgumentTypeError
from kernelry.problems import fields as f
from kernelry.problems import forms
from kernelry.problems.activations import ACTIVATIONS, reference_gradient
from kernelry.problems.base import Arrays, Problem
from kernelry.problems.operation import Operation
from kernelry.problems.tensor import Shape, Tensor, numpy_dtype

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
        return {"x": ""} | super().fields()

    def _vectors(self, dtype: str | None, **present: bool) -> dict[str, Tensor]:
        """Operands with a value for each mean. Their axes lie in the same order as those of x."""
        order = tuple(axis - 1 for axis in self.layout if axis not in self.axes)
        tensor = Tensor.ordered(self.parameter_shape, dtype or self.dtype, order)
        return {name: tensor for name in present if present[name]}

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


@attrs.frozen(kw_only=True)
class BatchTraining(OverBatch):
    """Both directions of training."""

    def _saved(self) -> dict[str, Tensor]:
        return self._vectors(self.sum_dtype, mean=True, inv_std=True)


@attrs.frozen(kw_only=True)
class BatchNormTrain(BatchTraining):
    primitive = "batch_norm_train"
    updates: ClassVar = {"new_mean": "running_mean", "new_var": "running_var"}
    in_place: ClassVar = {"y": ("x",), "new_mean": ("running_mean",), "new_var": ("running_var",)}

    running_mean: bool = False
    running_var: bool = False

    momentum: float = 0.1
    """The batch's share in the new running statistics."""

    def checked(self) -> Mapping[str, Any]:
        checked = super().checked()
        if self.count < 2:
            raise ArgumentError(
                f"x has shape {self.x}, which gives each {self.mode} mean {self.count} of the two "
                "or more values that a variance needs; use a larger batch, or batch_norm"
            )
        if not 0 <= self.momentum <= 1:
            raise ArgumentError(f"momentum={self.momentum:g} must be from 0 to 1")
        return checked

    def dense_inputs(self) -> dict[str, Tensor]:
        running = {"running_mean": self.running_mean, "running_var": self.running_var}
        return self._x_and_parameters() | self._vectors(self.statistics_dtype, **running)

    def dense_outputs(self) -> dict[str, Tensor]:
        new = {"new_mean": self.running_mean, "new_var": self.running_var}
        running = self._vectors(self.statistics_dtype, **new)
        return {"y": self.tensor(self.x)} | self._saved() | running

    def compute(self, **inputs: np.ndarray) -> dict[str, np.ndarray]:
        given = self._spread(inputs)
        found = self._forward(given)
        batch = found["mean"], given["x"].var(self.axes, ddof=1, keepdims=True)
        for (new, old), value in zip(self.updates.items(), batch):
            found[new] = (1 - self.momentum) * given.get(old, 0) + self.momentum * value
        return self._shaped(found)

    def gradients(self) -> list[Problem]:
        shared = {field.name: getattr(self, field.name) for field in attrs.fields(OverBatch)}
        own = {"bias": self.bias and bool(self.activation), "statistics_dtype": None, "strides": ()}
        return [BatchNormBackward(**shared | own)]


@attrs.frozen(kw_only=True)
class BatchNormBackward(BatchTraining):
    """The bias is an operand only for the sake of the activation."""

    primitive = "batch_norm_backward"
    in_place: ClassVar = {"dx": ("x", "dy")}

    recompute: bool = False
    """Whether mean and inv_std come from x, and are no operands."""

    def dense_inputs(self) -> dict[str, Tensor]:
        saved = {} if self.recompute else self._saved()
        return self._x_and_parameters() | {"dy": self.tensor(self.x)} | saved

    def dense_outputs(self) -> dict[str, Tensor]:
        parameters = self._vectors(self.parameter_dtype, dscale=True, dbias=True)
        return {"dx": self.tensor(self.x)} | parameters

    def _before_activation(self, given: Arrays, nudge: float = 0) -> np.ndarray:
        """The gradient there."""
        if not self.activation:
            return given["dy"]
        return reference_gradient(self._line(given) + nudge, given["dy"], self.activation)

    def _gradients(self, inputs: Arrays, magnitudes: bool) -> dict[str, np.ndarray]:
        """With `magnitudes`, no term cancels another."""
        given = self._spread(inputs)
        mean, inv_std = self._statistics(given)
        h, gain = (given["x"] - mean) * inv_std, inv_std * given["scale"]
        g = self._before_activation(given)
        if magnitudes:
            h, gain, g = (
                abs(h) + 1,
                abs(gain),
                np.fmax(abs(g), np.nan_to_num(abs(given["dy"]), posinf=0)),
            )
        dscale, dbias = (terms.sum(self.axes, keepdims=True) for terms in (g * h, g))
        common = (dbias + h * dscale) / self.count
        dx = gain * (g + common if magnitudes else g - common)
        return self._shaped({"dx": dx, "dscale": dscale, "dbias": dbias})

    def compute(self, **inputs: np.ndarray) -> dict[str, np.ndarray]:
        return self._gradients(inputs, magnitudes=False)

    def yardstick(self, inputs: Arrays) -> dict[str, np.ndarray]:
        with np.errstate(all="ignore"):
            return self._gradients(inputs, magnitudes=True)

    def sample(self, random: np.random.Generator, spread: float = 1) -> dict[str, np.ndarray]:
        """With the statistics that x has, and no gradient where rounding could cross a kink."""
        inputs = super().sample(random, spread)
        x = self.inputs["x"].holding(inputs["x"]).astype("f8")
        for name, values in zip(
            () if self.recompute else self._saved(), self._statistics({"x": x})
        ):
            inputs[name] = values.reshape(self.parameter_shape).astype(numpy_dtype(self.sum_dtype))
        given = self._spread({n: t.holding(inputs[n]) for n, t in self.inputs.items()})
        below, above = (self._before_activation(given, nudge) for nudge in (-1e-5, 1e-5))
        inputs["dy"][abs(above - below) > 1e-3 * abs(given["dy"])] = 0
        return inputs


@attrs.frozen(kw_only=True)
class FoldBatchNorm(Normalizing):
    """The weights and the bias of a layer that also does the inference batchnorm after it."""

    primitive = "fold_batch_norm"

    w: forms.Sizes
    """With the output channels first."""

    shift: bool = False
    """The batchnorm's own bias; `bias` is the layer's."""

    @property
    def rank(self) -> int:
        return len(self.w)

    def checked(self) -> Mapping[str, Any]:
        if not self.w:
            raise ArgumentError("w has no axes; its first must be the output channels")
        return super().checked()

    def fields(self) -> dict[str, str]:
        return {"w": ""} | super().fields()

    def dense_inputs(self) -> dict[str, Tensor]:
        dtypes = dict.fromkeys(("mean", "var"), self.statistics_dtype)
        dtypes |= {name: self.parameter_dtype for name in ("scale", "shift") if getattr(self, name)}
        dtypes |= {"bias": self.dtype} if self.bias else {}
        vectors = {name: self.tensor(self.w[:1], dtype) for name, dtype in dtypes.items()}
        return {"w": self.tensor(self.w)} | vectors

    def dense_outputs(self) -> dict[str, Tensor]:
        return {"new_w": self.tensor(self.w), "new_bias": self.tensor(self.w[:1])}

    def compute(self, **inputs: np.ndarray) -> dict[str, np.ndarray]:
        gain = inputs.get("scale", 1) / np.sqrt(inputs["var"] + self.eps)
        bias = (inputs.get("bias", 0) - inputs["mean"]) * gain + inputs.get("shift", 0)
        return {"new_w": (inputs["w"].T * gain).T, "new_bias": bias}

    def fill_empty(self, new_w: Any, new_bias: Any, **inputs: Any) -> None:  # type: ignore[override]
        new_bias[...] = self.reference(inputs)["new_bias"]

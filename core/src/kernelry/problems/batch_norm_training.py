"""Batch normalisation with the batch's own statistics, and its gradients."""

from collections.abc import Mapping
from typing import Any, ClassVar

import attrs
import numpy as np

from kernelry.errors import ArgumentError
from kernelry.problems.activations import reference_gradient
from kernelry.problems.base import Arrays, Problem
from kernelry.problems.batch_norm import OverBatch
from kernelry.problems.tensor import Tensor, numpy_dtype


@attrs.frozen(kw_only=True)
class BatchNormTrain(OverBatch):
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
        own: dict[str, Any] = {
            "bias": self.bias and bool(self.activation),
            "statistics_dtype": None,
            "strides": (),
        }
        return [BatchNormBackward(**shared | own)]


@attrs.frozen(kw_only=True)
class BatchNormBackward(OverBatch):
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

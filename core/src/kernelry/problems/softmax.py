"""Softmax and its logarithm along one axis, and their gradients."""

from collections.abc import Mapping
from typing import Any, ClassVar

import attrs
import numpy as np

from kernelry.problems import fields as f
from kernelry.problems import forms
from kernelry.problems.base import Arrays, Problem, normal
from kernelry.problems.operation import Operation
from kernelry.problems.tensor import Shape, Tensor


def _log_softmax(x: np.ndarray, axis: int) -> np.ndarray:
    shifted = x - x.max(axis, keepdims=True)
    return shifted - np.log(np.exp(shifted).sum(axis, keepdims=True))


@attrs.frozen(kw_only=True)
class AlongAxis(Operation):
    """What both functions and both directions have in common."""

    logarithmic: ClassVar[bool] = False

    x: forms.Sizes
    axis: int = -1

    def checked(self) -> Mapping[str, Any]:
        return {"axis": f.axis_of("axis", self.axis, self.x)}

    @property
    def axes(self) -> Shape:
        return (self.axis,)

    def _forward(self, x: np.ndarray) -> np.ndarray:
        logarithms = _log_softmax(x, self.axis)
        return logarithms if self.logarithmic else np.exp(logarithms)


@attrs.frozen(kw_only=True)
class Softmax(AlongAxis):
    primitive = "softmax"
    in_place: ClassVar = {"y": ("x",)}

    def dense_inputs(self) -> dict[str, Tensor]:
        return {"x": self.tensor(self.x)}

    def dense_outputs(self) -> dict[str, Tensor]:
        return {"y": self.tensor(self.x)}

    def compute(self, **inputs: np.ndarray) -> dict[str, np.ndarray]:
        return {"y": self._forward(inputs["x"])}

    def gradients(self) -> list[Problem]:
        kind = LogSoftmaxBackward if self.logarithmic else SoftmaxBackward
        return [
            kind(x=self.x, axis=self.axis, dtype=self.dtype, device=self.device, layout=self.layout)
        ]


@attrs.frozen(kw_only=True)
class LogSoftmax(Softmax):
    primitive = "log_softmax"
    logarithmic = True


@attrs.frozen(kw_only=True)
class SoftmaxBackward(AlongAxis):
    primitive = "softmax_backward"
    in_place: ClassVar = {"dx": ("y", "dy")}

    def dense_inputs(self) -> dict[str, Tensor]:
        return dict.fromkeys(("y", "dy"), self.tensor(self.x))

    def dense_outputs(self) -> dict[str, Tensor]:
        return {"dx": self.tensor(self.x)}

    def _terms(self, y: np.ndarray, dy: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """dx is the first of these, less the second times the sum of the first."""
        return (dy, np.exp(y)) if self.logarithmic else (dy * y, y)

    def compute(self, **inputs: np.ndarray) -> dict[str, np.ndarray]:
        own, share = self._terms(**inputs)
        total = own.sum(self.axis, keepdims=True)
        if self.logarithmic:
            return {"dx": own - share * total}
        return {"dx": share * (inputs["dy"] - total)}

    def sample(self, random: np.random.Generator, spread: float = 1) -> dict[str, np.ndarray]:
        x, dy = (normal(tensor, random, spread) for tensor in self.inputs.values())
        return {"y": self._forward(x.astype(np.float64)).astype(x.dtype), "dy": dy}

    def yardstick(self, inputs: Arrays) -> dict[str, np.ndarray]:
        with np.errstate(all="ignore"):
            own, share = map(abs, self._terms(**{n: a.astype("f8") for n, a in inputs.items()}))
            return {"dx": own + share * own.sum(self.axis, keepdims=True)}


@attrs.frozen(kw_only=True)
class LogSoftmaxBackward(SoftmaxBackward):
    primitive = "log_softmax_backward"
    logarithmic = True

"""A leaky ReLU whose slopes are learned, and its gradients."""

from collections.abc import Mapping
from typing import Any, ClassVar

import attrs
import numpy as np

from kernelry.errors import ArgumentError
from kernelry.problems import forms
from kernelry.problems.base import Arrays, Problem
from kernelry.problems.operation import Operation
from kernelry.problems.tensor import Shape, Tensor


@attrs.frozen(kw_only=True)
class Sloped(Operation):
    """A slope with one axis runs along the channels, and one with as many as x is broadcast."""

    x: forms.Sizes
    slope: forms.Sizes

    @property
    def slope_axes(self) -> Shape:
        """For each axis of the slope, that of x along which it runs."""
        return (1,) if len(self.slope) == 1 < self.rank else tuple(range(len(self.slope)))

    @property
    def aligned_slope(self) -> Tensor:
        return self.aligned(self.inputs["slope"])

    def aligned(self, slope: Tensor) -> Tensor:
        """With axes of one element added, so that NumPy's rule broadcasts it."""
        added = self.rank - 2 if self.slope_axes == (1,) else 0
        return Tensor(slope.shape + (1,) * added, slope.dtype, slope.strides + (0,) * added)

    def checked(self) -> Mapping[str, Any]:
        sizes = (*self.x, 1)
        if len(self.slope) not in (0, 1, self.rank) or any(
            size not in (1, sizes[axis]) for size, axis in zip(self.slope, self.slope_axes)
        ):
            raise ArgumentError(
                f"slope has shape {self.slope}, which does not fit x's {self.x}; give one slope, "
                "one for each channel, or an array with as many axes as x that broadcasts to it"
            )
        return {}

    @property
    def forward_shapes(self) -> tuple[Shape, Shape | None, Shape]:
        return self.x, self.slope, self.x


@attrs.frozen(kw_only=True)
class Prelu(Sloped):
    """y = x where x > 0, else slope * x."""

    primitive = "prelu"
    in_place: ClassVar = {"y": ("x",)}

    def dense_inputs(self) -> dict[str, Tensor]:
        return {"x": self.tensor(self.x), "slope": self.tensor(self.slope)}

    def dense_outputs(self) -> dict[str, Tensor]:
        return {"y": self.tensor(self.x)}

    def compute(self, **inputs: np.ndarray) -> dict[str, np.ndarray]:
        x, slope = inputs["x"], inputs["slope"].reshape(self.aligned_slope.shape)
        return {"y": np.where(x > 0, x, slope * x).reshape(self.x)}

    def gradients(self) -> list[Problem]:
        fields = attrs.asdict(attrs.evolve(self, strides=()), recurse=False)
        return [PreluBackward(**fields)]


@attrs.frozen(kw_only=True)
class PreluBackward(Sloped):
    primitive = "prelu_backward"
    in_place: ClassVar = {"dx": ("x", "dy")}

    @property
    def axes(self) -> Shape:
        """Those of x along which a slope is shared."""
        varying = [axis for axis, size in zip(self.slope_axes, self.slope) if size != 1]
        return tuple(axis for axis in range(self.rank) if axis not in varying)

    def dense_inputs(self) -> dict[str, Tensor]:
        data = self.tensor(self.x)
        return {"x": data, "slope": self.tensor(self.slope), "dy": data}

    def dense_outputs(self) -> dict[str, Tensor]:
        return {"dx": self.tensor(self.x), "dslope": self.tensor(self.slope)}

    def compute(self, **inputs: np.ndarray) -> dict[str, np.ndarray]:
        x, dy, slope = inputs["x"], inputs["dy"], inputs["slope"].reshape(self.aligned_slope.shape)
        return {
            "dx": np.where(x > 0, dy, slope * dy).reshape(self.x),
            "dslope": np.where(x > 0, 0, x * dy).sum(self.axes).reshape(self.slope),
        }

    def yardstick(self, inputs: Arrays) -> dict[str, np.ndarray]:
        found = self.reference({**inputs, "dy": abs(inputs["dy"])})
        return {name: abs(values) for name, values in found.items()}

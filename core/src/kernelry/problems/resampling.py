"""Resampling along the spatial axes, and its gradient."""

import functools
import math
import re
from fractions import Fraction
from typing import Annotated, Any, ClassVar

import attrs
import numpy as np

from kernelry.errors import ArgumentError
from kernelry.problems import fields as f
from kernelry.problems import forms
from kernelry.problems.base import Arrays, Problem
from kernelry.problems.grids import Grid, as_fraction
from kernelry.problems.operation import Operation
from kernelry.problems.tensor import Shape, Tensor

MODES = {
    "nearest": ("half_pixel", "round_prefer_ceil"),
    "nearest_floor": ("asymmetric", "floor"),
    "linear": ("half_pixel", None),
}
"""The coordinates of each, unless corners are aligned, and its rounding."""

_ALIASES = {"bilinear": "linear", "trilinear": "linear", "nearest-exact": "nearest"}


def _read_scales(name: str, text: str) -> tuple[float, ...]:
    words = re.split(r"[xX\u00d7,]", text.strip("()[],"))
    return tuple(forms.read_real(name, word) for word in words)


def _write_scales(scales: tuple[float, ...]) -> str:
    words = [repr(scale).removesuffix(".0") for scale in scales]
    return words[0] if len(set(words)) == 1 else "x".join(words)


Scales = Annotated[tuple[float, ...], forms.Form(_read_scales, _write_scales)]


@attrs.frozen(kw_only=True)
class Resampling(Operation):
    """What both directions have in common. Give `size`, `scale`, or both if they agree."""

    backward: ClassVar[bool]

    x: forms.Sizes

    size: forms.PerAxis | None = None
    """The result's spatial sizes. Once the problem is built, they are always there."""

    scale: Scales | None = None
    """It is kept only if it puts the samples elsewhere than the sizes would."""

    mode: str = "nearest"
    align_corners: bool = False

    def checked(self) -> dict[str, Any]:
        if not 3 <= len(self.x) <= 5 or not all(self.x[2:]):
            raise ArgumentError(
                f"x has shape {self.x}; resampling needs (N, C) and one to three spatial axes, "
                "each of at least one element"
            )
        f.one_of("mode", self.mode, [*MODES, *_ALIASES])
        mode, inputs = _ALIASES.get(self.mode, self.mode), self.x[2:]
        size = None if self.size is None else f.per_axis("size", self.size, len(inputs))
        if self.scale is None:
            if size is None:
                raise ArgumentError("size and scale are both missing; give one of them")
            return {"mode": mode, "size": size}
        scale, scaled = self._scaled()
        if size not in (None, scaled):
            raise ArgumentError(
                f"scale={self.scale!r} makes {scaled} of the sizes {inputs}, not {size}; give "
                "the scale of the forward pass, or none"
            )
        implied = all(as_fraction(s) * n == m for s, n, m in zip(scale, inputs, scaled))
        kept = None if implied or self.align_corners else scale
        return {"mode": mode, "size": scaled, "scale": kept}

    def _scaled(self) -> tuple[tuple[float, ...], Shape]:
        """The scale for each axis, and the sizes that it gives."""
        inputs = self.x[2:]
        scale = tuple(
            forms.real_number("scale", item) for item in f.spread("scale", self.scale, len(inputs))
        )
        if not all(1 <= s * n <= f.LARGEST for s, n in zip(scale, inputs)):
            raise ArgumentError(
                f"scale={self.scale!r} does not fit the sizes {inputs}; it must leave each of "
                "them from 1 to 2^40"
            )
        return scale, tuple(math.floor(s * n) for s, n in zip(scale, inputs))

    @property
    def y(self) -> Shape:
        return (*self.x[:2], *(self.size or ()))

    @functools.cached_property
    def grids(self) -> dict[int, Grid]:
        """By their numbers, for the axes that change."""
        coordinates, rounding = MODES[self.mode]
        coordinates = "align_corners" if self.align_corners else coordinates
        grids = {}
        for axis, (inputs, outputs) in enumerate(zip(self.x[2:], self.y[2:])):
            scale = Fraction(outputs, inputs)
            # As in torch, no scale interpolates along an axis that keeps its size.
            if self.scale and (rounding or inputs != outputs):
                scale = as_fraction(self.scale[axis])
            grids[axis + 2] = Grid.of(inputs, outputs, scale, coordinates, rounding)
        return {axis: grid for axis, grid in grids.items() if not grid.is_identity}

    def _applied(self, array: np.ndarray) -> np.ndarray:
        """Each axis's matrix or its transpose, without the zeros, which would spread a NaN."""
        for axis, grid in self.grids.items():
            outputs, inputs, weights = grid.entries()
            targets, sources = (inputs, outputs) if self.backward else (outputs, inputs)
            order = np.argsort(targets, kind="stable")
            reached, firsts = np.unique(targets[order], return_index=True)
            terms = np.moveaxis(array, axis, -1)[..., sources[order]] * weights[order]
            sums = np.zeros((*terms.shape[:-1], grid.inputs if self.backward else grid.outputs))
            sums[..., reached] = np.add.reduceat(terms, firsts, -1)
            array = np.moveaxis(sums, -1, axis)
        return array

    def yardstick(self, inputs: Arrays) -> dict[str, np.ndarray]:
        return Problem.yardstick(self, inputs)

    @property
    def forward_shapes(self) -> tuple[Shape, None, Shape]:
        return self.x, None, self.y


@attrs.frozen(kw_only=True)
class Resample(Resampling):
    primitive = "resample"
    backward = False

    def dense_inputs(self) -> dict[str, Tensor]:
        return {"x": self.tensor(self.x)}

    def dense_outputs(self) -> dict[str, Tensor]:
        return {"y": self.tensor(self.y)}

    def compute(self, **inputs: np.ndarray) -> dict[str, np.ndarray]:
        return {"y": self._applied(inputs["x"])}

    def gradients(self) -> list[Problem]:
        dense = attrs.evolve(self, strides=())
        return [ResampleBackward(**attrs.asdict(dense, recurse=False))]


@attrs.frozen(kw_only=True)
class ResampleBackward(Resampling):
    primitive = "resample_backward"
    backward = True

    def dense_inputs(self) -> dict[str, Tensor]:
        return {"dy": self.tensor(self.y)}

    def dense_outputs(self) -> dict[str, Tensor]:
        return {"dx": self.tensor(self.x)}

    def compute(self, **inputs: np.ndarray) -> dict[str, np.ndarray]:
        return {"dx": self._applied(inputs["dy"])}

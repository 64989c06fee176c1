"""Sums, means, extremes, products and norms over any set of axes."""

import math
from collections.abc import Mapping
from typing import Annotated, Any

import attrs
import numpy as np

from kernelry.errors import ArgumentError
from kernelry.problems import fields as f
from kernelry.problems import forms
from kernelry.problems.base import Arrays, normal
from kernelry.problems.operation import Operation
from kernelry.problems.tensor import Shape, Tensor

NORMS = "norm", "power_sum", "clamped_norm", "clamped_power_sum"
KINDS = "sum", "mean", "max", "min", "prod", *NORMS

Axes = Annotated[Shape, forms.Form(forms.read_numbers, forms.write_numbers)]


@attrs.frozen(kw_only=True)
class Reduce(Operation):
    """With s the sum of |x|^p, "power_sum" is s + eps and "clamped_power_sum" is max(s, eps).
    "norm" and "clamped_norm" are their p-th roots."""

    primitive = "reduce"

    x: forms.Sizes
    kind: str

    axes: Axes = None  # type: ignore[assignment]
    """It may be given as one axis, or as None for all."""

    keepdims: bool = False
    p: float = 2.0
    eps: float = 0.0

    def checked(self) -> Mapping[str, Any]:
        self._check_kind()
        given: Any = tuple(range(self.rank)) if self.axes is None else self.axes
        listed = given if f.is_sequence(given) else [given]
        axes = sorted(f.axis_of("axes", axis, self.x) for axis in listed)
        if len(set(axes)) < len(axes):
            raise ArgumentError(f"axes={given!r} names an axis twice; name each once")
        if self.kind in ("max", "min") and not all(self.x[axis] for axis in axes):
            raise ArgumentError(
                f"axes={given!r} has no elements in the shape {self.x}, and so no {self.kind}; "
                "leave out the empty axis"
            )
        return {"axes": tuple(axes)}

    def _check_kind(self) -> None:
        if f.one_of("kind", self.kind, KINDS) not in NORMS and (self.p, self.eps) != (2, 0):
            raise ArgumentError(
                f"p={self.p:g} and eps={self.eps:g} mean nothing to kind={self.kind!r}; leave them "
                f"out, or use one of {', '.join(NORMS)}"
            )
        if not 0 < self.p < math.inf:
            raise ArgumentError(f"p={self.p:g} must be finite and above 0")
        if not 0 <= self.eps < math.inf:
            raise ArgumentError(f"eps={self.eps:g} must be finite and at least 0")

    @property
    def terms(self) -> int:
        return math.prod(self.x[axis] for axis in self.axes)

    def dense_inputs(self) -> dict[str, Tensor]:
        return {"x": self.tensor(self.x)}

    def dense_outputs(self) -> dict[str, Tensor]:
        y = self.tensor(tuple(1 if at in self.axes else size for at, size in enumerate(self.x)))
        kept = [axis for axis in range(self.rank) if self.keepdims or axis not in self.axes]
        shape, strides = (tuple(values[axis] for axis in kept) for values in (y.shape, y.strides))
        return {"y": Tensor(shape, self.dtype, strides)}

    def compute(self, **inputs: np.ndarray) -> dict[str, np.ndarray]:
        x, where = inputs["x"], dict[str, Any](axis=self.axes, keepdims=self.keepdims)
        if self.kind == "mean":  # NumPy's own warns of empty axes.
            return {"y": x.sum(**where) / self.terms}
        if self.kind not in NORMS:
            return {"y": getattr(x, self.kind)(**where)}
        total = (abs(x) ** self.p).sum(**where)
        total = np.maximum(total, self.eps) if self.kind.startswith("clamped") else total + self.eps
        return {"y": total ** (1 / self.p) if self.kind.endswith("norm") else total}

    def fill_empty(self, **arrays: Any) -> None:
        nothing = attrs.evolve(self, x=(0,), axes=(0,), keepdims=False, layout=(), strides=())
        arrays["y"][...] = float(nothing.reference({"x": np.empty(0)})["y"])

    def sample(self, random: np.random.Generator, spread: float = 1) -> dict[str, np.ndarray]:
        """Values whose results are neither huge nor tiny."""
        tensor, root = self.inputs["x"], math.sqrt(self.terms)
        if self.kind == "prod":
            signs = random.choice([-1, 1], self.x)
            x = normal(tensor, random, 1 / root)
            return {"x": np.asarray(signs * np.exp(x.astype("f8"))).astype(x.dtype)}
        share = self.terms ** (-1 / max(self.p, 1)) if self.kind in NORMS else 1
        return {"x": normal(tensor, random, spread * (1 / root if self.kind == "sum" else share))}

    def yardstick(self, inputs: Arrays) -> dict[str, np.ndarray]:
        cancels = self.kind in ("sum", "mean")
        return {"y": abs(self.reference({"x": abs(inputs["x"])} if cancels else inputs)["y"])}

"""Max and average pooling, over sliding or adaptive windows, and their gradients."""

import functools
import math
from collections.abc import Mapping
from typing import Any

import attrs
import numpy as np

from kernelry.errors import ArgumentError
from kernelry.problems import conv_rules, forms, pool_axes
from kernelry.problems import fields as f
from kernelry.problems.base import Arrays, Problem, normal
from kernelry.problems.operation import Operation
from kernelry.problems.pool_axes import PoolAxis
from kernelry.problems.tensor import Shape, Tensor

_NO_PADDING: Any = 0
_NO_DILATION: Any = 1


@attrs.frozen(kw_only=True)
class Pooling(Operation):
    """What both directions have. Give either `window` or `output_size`.

    A window may hold padding only. Its maximum is then -inf, at the index -1, and its average 0.
    """

    x: forms.Sizes

    kind: str
    """Either "max" or "avg"."""

    window: forms.PerAxis | None = None

    stride: forms.PerAxis | None = None
    """By default, the window."""

    padding: forms.Padding = _NO_PADDING
    dilation: forms.PerAxis = _NO_DILATION
    ceil_mode: bool = False
    count_include_pad: bool = True

    output_size: forms.PerAxis | None = None
    """Of adaptive pooling; 1 makes it global."""

    def checked(self) -> Mapping[str, Any]:
        f.one_of("kind", self.kind, ("max", "avg"))
        sizes, rank = self.x[2:], len(self.x) - 2
        if not 1 <= rank <= 3 or not all(sizes):
            raise ArgumentError(
                f"x has shape {self.x}; pooling needs (N, C) and then one to three spatial axes, "
                "none of them empty"
            )
        if (self.window is None) == (self.output_size is None):
            raise ArgumentError(
                f"window={self.window} and output_size={self.output_size}: give one of the two"
            )
        window = f.per_axis("window", 1 if self.window is None else self.window, rank)
        stride = window if self.stride is None else f.per_axis("stride", self.stride, rank)
        dilation = f.per_axis("dilation", self.dilation, rank)
        extents = conv_rules.extents(window, dilation)
        f.per_axis("the dilated window", extents, rank)
        padding = f.padding_pairs(self.padding, sizes, extents, stride)
        common = {
            "padding": padding,
            "dilation": dilation,
            "count_include_pad": self.count_include_pad or self.kind == "max",
        }
        if self.window is not None:
            return common | {"window": window, "stride": stride}
        if self.stride is not None or self.ceil_mode or max(dilation) > 1 or any(map(any, padding)):
            raise ArgumentError(
                f"output_size={self.output_size} decides the windows; leave out stride, padding, "
                "dilation and ceil_mode"
            )
        return common | {"output_size": f.per_axis("output_size", self.output_size, rank, 0)}

    @functools.cached_property
    def axes(self) -> tuple[PoolAxis, ...]:
        if self.output_size is not None:
            return tuple(map(_adaptive_axis, self.x[2:], self.output_size))
        assert self.window and self.stride
        sliding = self.window, self.stride, self.dilation, self.padding
        return tuple(map(self._sliding_axis, self.x[2:], *sliding))

    def _sliding_axis(
        self, size: int, window: int, stride: int, dilation: int, padding: tuple[int, int]
    ) -> PoolAxis:
        extent, padded = (window - 1) * dilation + 1, size + sum(padding)
        outputs = (padded - extent + (stride - 1) * self.ceil_mode) // stride + 1
        if self.ceil_mode and (outputs - 1) * stride >= size + padding[0]:
            outputs -= 1  # The last window would start behind the input.
        if outputs < 1:
            raise ArgumentError(
                f"window={self.window} with dilation={self.dilation} spans {extent} along an axis "
                f"where x, of shape {self.x}, has {padded} with its padding; use a smaller window "
                "or more padding"
            )
        return PoolAxis(size, outputs, window, stride, dilation, padding, self.count_include_pad)

    @property
    def y(self) -> Shape:
        return (*self.x[:2], *(axis.outputs for axis in self.axes))

    @property
    def terms(self) -> float:
        return math.prod(axis.most_taps for axis in self.axes)

    @property
    def flops(self) -> int:
        return math.prod(self.y) and math.prod(self.y) * int(self.terms)

    @property
    def forward_shapes(self) -> tuple[Shape, Shape | None, Shape]:
        return self.x, self.window, self.y

    def yardstick(self, inputs: Arrays) -> dict[str, np.ndarray]:
        return self.reference({n: a if n == "indices" else abs(a) for n, a in inputs.items()})

    def _shared_fields(self) -> dict[str, Any]:
        return {a.name: getattr(self, a.name) for a in attrs.fields(Pooling) if a.name != "strides"}


def _adaptive_axis(size: int, outputs: int) -> PoolAxis:
    if not outputs or size % outputs:
        return PoolAxis(size, outputs)
    return PoolAxis(size, outputs, size // outputs, size // outputs)


@attrs.frozen(kw_only=True)
class Pool(Pooling):
    primitive = "pool"

    indices: bool = False
    """Whether it also says where in its row-major plane each maximum is: the last NaN of the
    window, or else the first of its largest values."""

    def checked(self) -> Mapping[str, Any]:
        if self.indices and self.kind == "avg":
            raise ArgumentError("indices=True is for kind=max; an average has none")
        return super().checked()

    def dense_inputs(self) -> dict[str, Tensor]:
        return {"x": self.tensor(self.x)}

    def dense_outputs(self) -> dict[str, Tensor]:
        indices = {"indices": self.tensor(self.y, "int64")} if self.indices else {}
        return {"y": self.tensor(self.y), **indices}

    def compute(self, **inputs: np.ndarray) -> dict[str, np.ndarray]:
        if self.kind == "avg":
            return {"y": pool_axes.averages(inputs["x"], self.axes)}
        return dict(zip(self.outputs, pool_axes.maxima(inputs["x"], self.axes)))

    def gradients(self) -> list[Problem]:
        return [PoolBackward(**self._shared_fields())]


@attrs.frozen(kw_only=True)
class PoolBackward(Pooling):
    """An index outside the plane is ignored. So may be any other that is not in its window."""

    primitive = "pool_backward"

    @property
    def forward(self) -> Pool:
        return Pool(**self._shared_fields(), indices=self.kind == "max")

    def dense_inputs(self) -> dict[str, Tensor]:
        indices = {"indices": self.tensor(self.y, "int64")} if self.kind == "max" else {}
        return {"dy": self.tensor(self.y), **indices}

    def dense_outputs(self) -> dict[str, Tensor]:
        return {"dx": self.tensor(self.x)}

    def laid_out(self, tensors: Mapping[str, Tensor]) -> "PoolBackward":
        # Indices that share their memory cannot each lie in their own window, so no sample could.
        plain = {n: t for n, t in tensors.items() if n != "indices" or not t.overlaps_itself}
        return super().laid_out(plain)

    def sample(self, random: np.random.Generator, spread: float = 1) -> dict[str, np.ndarray]:
        inputs = {"dy": normal(self.inputs["dy"], random, spread)}
        if self.kind == "max":
            inputs["indices"] = pool_axes.maxima(random.random(self.x, np.float32), self.axes)[1]
        return inputs

    def compute(self, **inputs: np.ndarray) -> dict[str, np.ndarray]:
        if self.kind == "avg":
            return {"dx": pool_axes.spread_evenly(inputs["dy"], self.axes)}
        flat = pool_axes.sent_to_winners(inputs["dy"], inputs["indices"], math.prod(self.x[2:]))
        return {"dx": flat.reshape(self.x)}

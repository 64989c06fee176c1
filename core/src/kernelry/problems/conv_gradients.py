"""The gradients of a convolution. The data gradient is also the transposed convolution."""

import math
from collections.abc import Mapping
from typing import Any, ClassVar, Self

import attrs
import numpy as np

from kernelry.errors import ArgumentError
from kernelry.problems import conv_reference, conv_rules, conv_text, dtypes
from kernelry.problems import fields as f
from kernelry.problems.base import Arrays, Problem
from kernelry.problems.conv import ConvProblem
from kernelry.problems.tensor import Shape, Tensor, format_shape


@attrs.frozen
class ConvGradient(Problem):
    """A gradient has the shape, type and layout that its tensor has in the `forward` pass."""

    forward: ConvProblem = attrs.field()

    @forward.validator
    def _check(self, _: Any, forward: ConvProblem) -> None:
        dtypes.check_served(self.primitive, forward.dtype)
        if forward.bias or forward.activation or forward.residual:
            raise ArgumentError(f"{self.primitive} takes no fused bias, activation or residual")

    @property
    def device(self) -> str:  # type: ignore[override]
        return self.forward.device

    @property
    def dtype(self) -> str:
        return self.forward.dtype

    @property
    def sum_dtype(self) -> str:
        return self.forward.sum_dtype

    @property
    def flops(self) -> int:
        return self.forward.flops

    def tolerance(self, exact: bool) -> float:
        return self.forward.tolerance(exact)

    @classmethod
    def from_fields(cls, fields: Mapping[str, str]) -> Self:
        return cls(ConvProblem.of(**conv_text.read(cls.primitive, fields)))

    def fields(self) -> dict[str, str]:
        return self.forward.fields()

    def summary(self) -> dict[str, Any]:
        return self.forward.summary() | {"direction": self.primitive.removeprefix("conv_")}

    @property
    def key(self) -> str:
        return str(attrs.evolve(self, forward=self.forward.representative))


@attrs.frozen
class ConvBackwardData(ConvGradient):
    """dx: what each input added to the outputs, weighted by dy; plus a bias for each channel."""

    primitive: ClassVar[str] = "conv_backward_data"
    constants: ClassVar[tuple[str, ...]] = ("w", "bias")

    bias: bool = False

    @classmethod
    def transposing(
        cls,
        x: Shape,
        w: Shape,
        *,
        stride: Any = 1,
        padding: Any = 0,
        output_padding: Any = 0,
        dilation: Any = 1,
        groups: int = 1,
        bias: bool = False,
        **options: Any,
    ) -> Self:
        """The problem for the arguments of `kr.conv_transpose`, whose x is dy here."""
        dtypes.check_served("conv_transpose", options.get("dtype", "float32"))
        y, pairs = conv_rules.transposed(x, w, stride, padding, output_padding, dilation, groups)
        geometry = {"stride": stride, "padding": pairs, "dilation": dilation, "groups": groups}
        return cls(ConvProblem.of(y, w, **geometry, **options, cropping=True), bias)

    @property
    def inputs(self) -> dict[str, Tensor]:
        tensors = self.forward.operands
        bias = {"bias": Tensor.dense(self.forward.x[1:2], self.dtype)} if self.bias else {}
        return {"dy": tensors["y"], "w": tensors["w"], **bias}

    @property
    def outputs(self) -> dict[str, Tensor]:
        return {"dx": self.forward.inputs["x"]}

    def gradients(self) -> list[Problem]:
        gradients = [self.forward, ConvBackwardWeights(self.forward)]
        return [*gradients, *[_bias_gradient(self.forward, self.forward.x)] * self.bias]

    def reference(self, inputs: Arrays) -> dict[str, np.ndarray]:
        with np.errstate(all="ignore"):
            dx = conv_reference.data_gradient(self.forward, inputs["dy"], inputs["w"])
            if self.bias:
                dx += inputs["bias"].astype(np.float64).reshape(-1, *[1] * self.forward.rank)
        return {"dx": dx}

    @classmethod
    def from_fields(cls, fields: Mapping[str, str]) -> Self:
        values = conv_text.read(cls.primitive, fields)
        bias = values.pop("bias", False)
        return cls(ConvProblem.of(**values), bias)

    def fields(self) -> dict[str, str]:
        return attrs.evolve(self.forward, bias=self.bias).fields()

    def summary(self) -> dict[str, Any]:
        return super().summary() | {"bias": self.bias}


class ConvTranspose(ConvBackwardData):
    """Only a way to write a data gradient: like the call, with the x of `kr.conv_transpose`."""

    primitive: ClassVar[str] = "conv_transpose"

    @classmethod
    def from_fields(cls, fields: Mapping[str, str]) -> Any:
        names = "output_padding", *conv_text.UNFUSED, "bias"
        return ConvBackwardData.transposing(**conv_text.read(cls.primitive, fields, names))


@attrs.frozen
class ConvBackwardWeights(ConvGradient):
    """dw: what each weight read of x, padding included, weighted by dy."""

    primitive: ClassVar[str] = "conv_backward_weights"

    @property
    def inputs(self) -> dict[str, Tensor]:
        return {"x": self.forward.inputs["x"], "dy": self.forward.outputs["y"]}

    @property
    def outputs(self) -> dict[str, Tensor]:
        return {"dw": self.forward.inputs["w"]}

    @property
    def partial_bytes(self) -> int:
        return max(1 << 20, sum(tensor.nbytes for tensor in self.operands.values()) // 2)

    def reference(self, inputs: Arrays) -> dict[str, np.ndarray]:
        with np.errstate(all="ignore"):
            return {"dw": conv_reference.weight_gradient(self.forward, inputs["x"], inputs["dy"])}


@attrs.frozen
class ConvBackwardBias(Problem):
    """db: the sum of each channel of dy."""

    primitive: ClassVar[str] = "conv_backward_bias"

    dy: Shape
    dtype: str = "float32"
    channels_last: bool = False
    device: str = "cpu"

    def __attrs_post_init__(self) -> None:
        dtypes.check_served(self.primitive, self.dtype)
        conv_rules.check_images("dy", self.dy)

    @property
    def inputs(self) -> dict[str, Tensor]:
        return {"dy": Tensor.dense(self.dy, self.dtype, self.channels_last)}

    @property
    def outputs(self) -> dict[str, Tensor]:
        return {"db": Tensor.dense(self.dy[1:2], self.dtype)}

    @property
    def sum_dtype(self) -> str:
        return dtypes.SUM_DTYPES[self.dtype]

    @property
    def flops(self) -> int:
        return 2 * math.prod(self.dy)

    def reference(self, inputs: Arrays) -> dict[str, np.ndarray]:
        with np.errstate(all="ignore"):
            return {"db": inputs["dy"].sum((0, *range(2, len(self.dy))), np.float64)}

    def tolerance(self, exact: bool) -> float:
        return dtypes.tolerance(self.dtype, exact)

    @classmethod
    def from_fields(cls, fields: Mapping[str, str]) -> Self:
        return cls(**conv_text.read(cls.primitive, fields, ("dy", "dtype", "layout", "device")))

    def fields(self) -> dict[str, str]:
        layout = f.format_layout(self.channels_last, len(self.dy) - 2)
        return conv_text.without_defaults(
            dy=format_shape(self.dy), dtype=self.dtype, layout=layout, device=self.device
        )

    def summary(self) -> dict[str, Any]:
        return {"direction": "backward_bias", "output": list(self.dy), "dtype": self.dtype}


def gradients_of(problem: ConvProblem) -> list[Problem]:
    forward = attrs.evolve(problem, bias=False, activation=None, residual=False)
    gradients = [ConvBackwardData(forward), ConvBackwardWeights(forward)]
    return [*gradients, *[_bias_gradient(forward, forward.y)] * problem.bias]


def _bias_gradient(forward: ConvProblem, dy: Shape) -> ConvBackwardBias:
    return ConvBackwardBias(dy, forward.dtype, forward.channels_last, forward.device)

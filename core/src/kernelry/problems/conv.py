"""Forward convolution."""

import functools
import math
from collections.abc import Mapping
from typing import Any, ClassVar, Self

import attrs
import numpy as np

from kernelry.errors import ArgumentError, ArgumentTypeError
from kernelry.problems import conv_rules as rules
from kernelry.problems import conv_text, dtypes
from kernelry.problems import fields as f
from kernelry.problems.activations import ACTIVATIONS
from kernelry.problems.base import Arrays, Problem
from kernelry.problems.conv_reference import correlate
from kernelry.problems.dtypes import BYTES
from kernelry.problems.integers import Integers
from kernelry.problems.tensor import Shape, Tensor, format_shape


@attrs.frozen
class ConvProblem(Problem):
    """y = activation(correlate(x, w) + bias + residual), in one to three dimensions.

    Build it with `of`. x, y and the residual are dense, and all channels first or all channels
    last. w is dense either way. Its `extras` are "residual", and "cropping": negative padding.
    """

    primitive: ClassVar[str] = "conv"
    constants: ClassVar[tuple[str, ...]] = ("w", "bias", "x_zero", "w_zero", "scale", "y_zero")

    x: Shape
    w: Shape
    stride: Shape
    padding: f.Padding
    dilation: Shape
    groups: int
    bias: bool
    activation: str | None
    dtype: str
    channels_last: bool
    w_channels_last: bool
    device: str
    residual: bool = False

    integers: Integers | None = None
    """Present just if `dtype`, which is that of x, is int8 or uint8."""

    @classmethod
    def of(
        cls,
        x: Shape,
        w: Shape,
        *,
        stride: Any = 1,
        padding: Any = 0,
        dilation: Any = 1,
        groups: int = 1,
        bias: bool = False,
        activation: str | None = None,
        residual: bool = False,
        dtype: str = "float32",
        integers: Integers | None = None,
        channels_last: bool = False,
        w_channels_last: bool = False,
        device: str = "cpu",
        cropping: bool = False,
    ) -> Self:
        """The problem for shapes x and w and the arguments of `kr.conv`, or a clear error.

        `cropping` admits negative padding.
        """
        x, w = tuple(x), tuple(w)
        rules.check_layer(
            w, stride=stride, padding=0, dilation=dilation, groups=groups, activation=activation,
            dtype=dtype,
        )  # fmt: skip
        rules.check_input(x, w, groups := int(groups))
        stride = f.per_axis("stride", stride, len(x) - 2)
        dilation = f.per_axis("dilation", dilation, len(x) - 2)
        padding = f.padding_pairs(padding, x[2:], rules.extents(w[2:], dilation), stride, cropping)
        if dtype in BYTES:
            integers = integers or Integers(dtype)
            integers.check(activation, residual)
        elif integers:
            raise ArgumentTypeError(f"quantization is for int8 and uint8, but x is {dtype}")
        # Where both orders put the weights in the same places, they make one problem.
        w_channels_last = w_channels_last and w[1] > 1 and math.prod(w[2:]) > 1
        problem = cls(
            x, w, stride, padding, dilation, groups, bias, activation, dtype,
            channels_last, w_channels_last, device, residual, integers,
        )  # fmt: skip
        problem._check_sizes()
        return problem

    def _check_sizes(self) -> None:
        if min(self.y[2:]) < 1:
            raise ArgumentError(
                f"the filter of w={format_shape(self.w)} spans {format_shape(self.extents)}, more "
                f"than the padded input's {format_shape(self.padded)}; add padding, or use a "
                "smaller filter or dilation"
            )
        shapes = {"w": self.w, "the output": self.y, "the padded input": self.padded}
        for name, shape in shapes.items():
            f.check_size(name, shape)

    @property
    def forward(self) -> Self:
        """Itself, so that one solver can ask this of any direction."""
        return self

    @property
    def rank(self) -> int:
        """The number of spatial axes."""
        return len(self.x) - 2

    @property
    def window(self) -> Shape:
        return self.w[2:]

    @functools.cached_property
    def extents(self) -> Shape:
        """What a dilated window spans of the input."""
        return rules.extents(self.window, self.dilation)

    @property
    def padded(self) -> Shape:
        return tuple(size + sum(pair) for size, pair in zip(self.x[2:], self.padding))

    @functools.cached_property
    def y(self) -> Shape:
        sizes = ((n - e) // s + 1 for n, e, s in zip(self.padded, self.extents, self.stride))
        return (self.x[0], self.w[0], *sizes)

    @property
    def sum_dtype(self) -> str:
        """The type in which products are summed."""
        return dtypes.SUM_DTYPES[self.dtype]

    @property
    def extras(self) -> set[str]:
        present = {"residual": self.residual, "cropping": min(map(min, self.padding)) < 0}
        return {name for name in present if present[name]}

    @property
    def inputs(self) -> dict[str, Tensor]:
        w_dtype = self.integers.w_dtype if self.integers else self.dtype
        inputs = {
            "x": Tensor.dense(self.x, self.dtype, self.channels_last),
            "w": Tensor.dense(self.w, w_dtype, self.w_channels_last),
        }
        if self.bias:
            inputs["bias"] = Tensor.dense(self.w[:1], "int32" if self.integers else self.dtype)
        if self.residual:
            inputs["residual"] = self.outputs["y"]
        return inputs | (self.integers.inputs(self.w[0]) if self.integers else {})

    @property
    def outputs(self) -> dict[str, Tensor]:
        dtype = self.integers.y_dtype if self.integers else self.dtype
        return {"y": Tensor.dense(self.y, dtype, self.channels_last)}

    @property
    def flops(self) -> int:
        return 2 * math.prod(self.y) * math.prod(self.w[1:])

    def gradients(self) -> list[Problem]:
        from kernelry.problems.conv_gradients import gradients_of  # which builds on this class

        return gradients_of(self)

    def sample(self, random: np.random.Generator, spread: float = 1) -> dict[str, np.ndarray]:
        if self.integers:
            return self.integers.sample(self.inputs, self.terms, random)
        return super().sample(random, spread)

    def _linear(self, inputs: Arrays) -> np.ndarray:
        x, w = inputs["x"], inputs["w"]
        if self.integers:
            x, w = x - inputs.get("x_zero", 0), (w.T - inputs.get("w_zero", 0)).T
        y = correlate(self, x, w)
        if self.bias:
            y += inputs["bias"].astype(np.float64).reshape(-1, *[1] * self.rank)
        if self.residual:
            y += inputs["residual"].astype(np.float64)
        return y.astype(np.int64).astype(np.int32).astype(np.float64) if self.integers else y

    def reference(self, inputs: Arrays) -> dict[str, np.ndarray]:
        with np.errstate(all="ignore"):
            y = self._linear(inputs)
            y = ACTIVATIONS[self.activation](y) if self.activation else y
            if self.integers:
                y = self.integers.result(y.swapaxes(1, -1), inputs).swapaxes(1, -1)
        return {"y": y}

    def yardstick(self, inputs: Arrays) -> dict[str, np.ndarray]:
        return Problem.yardstick(attrs.evolve(self, activation=None), inputs)

    def tolerance(self, exact: bool) -> float:
        return dtypes.tolerance(self.dtype, exact)

    @classmethod
    def from_fields(cls, fields: Mapping[str, str]) -> Self:
        return cls.of(**conv_text.read(cls.primitive, fields))

    def fields(self) -> dict[str, str]:
        return conv_text.without_defaults(
            x=format_shape(self.x),
            w=format_shape(self.w),
            stride=f.format_numbers(self.stride),
            padding=f.format_padding(self.padding),
            cropping="cropping" in self.extras,
            dilation=f.format_numbers(self.dilation),
            groups=str(self.groups),
            bias=self.bias,
            activation=self.activation,
            residual=self.residual,
            dtype=self.dtype,
            **attrs.asdict(self.integers) if self.integers else {},
            layout=f.format_layout(self.channels_last, self.rank),
            w_layout=f.format_layout(self.w_channels_last, self.rank),
            device=self.device,
        )

    def summary(self) -> dict[str, Any]:
        return {
            "direction": "forward",
            "input": list(self.x),
            "weight": list(self.w),
            "output": list(self.y),
            "stride": list(self.stride),
            "padding": [list(pair) for pair in self.padding],
            "dilation": list(self.dilation),
            "groups": self.groups,
            "bias": self.bias,
            "activation": self.activation,
            "residual": self.residual,
            "dtype": self.dtype,
            **(attrs.asdict(self.integers) if self.integers else {}),
            "layout": f.format_layout(self.channels_last, self.rank),
            "device": self.device,
        }

    @property
    def representative(self) -> Self:
        """The problem that stands for all that run as fast as this one."""
        # The order of the weights hardly matters to speed, and records name their device anyway.
        plain = attrs.evolve(self, w_channels_last=False, device=self.device.partition(":")[0])
        # Nor does padding that no window reaches, so equal ends stand for all that act like them.
        even = attrs.evolve(plain, padding=tuple((before, before) for before, _ in self.padding))
        return even if even.y == self.y else plain

    @property
    def key(self) -> str:
        return str(self.representative)

"""Forward convolution: its shape rules and its text."""

import math
from collections.abc import Mapping
from typing import Any, ClassVar, Self

import attrs
import numpy as np

from kernelry.errors import ArgumentError, ArgumentTypeError
from kernelry.problems import fields as f
from kernelry.problems.activations import ACTIVATIONS
from kernelry.problems.base import Arrays, Problem
from kernelry.problems.conv_reference import correlate
from kernelry.problems.tensor import Shape, Tensor, format_shape

_TOLERANCES = {"float32": 1e-4, "float64": 1e-11, "float16": 2e-3, "bfloat16": 1e-2}
_MOST_ELEMENTS = 2**48


@attrs.frozen
class ConvProblem(Problem):
    """y = activation(correlate(x, w) + bias), in one to three dimensions. Build it with `of`.

    x and y are dense, and both channels first or both channels last. w is dense either way.
    """

    primitive: ClassVar[str] = "conv"
    constants: ClassVar[tuple[str, ...]] = ("w", "bias")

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
        dtype: str = "float32",
        channels_last: bool = False,
        w_channels_last: bool = False,
        device: str = "cpu",
    ) -> Self:
        """The problem for shapes x and w and the arguments of `kr.conv`, or a clear error."""
        x, w = tuple(x), tuple(w)
        check_layer(
            w, stride=stride, padding=padding, dilation=dilation, groups=groups,
            activation=activation, dtype=dtype,
        )  # fmt: skip
        _check_input(x, w, groups := int(groups))
        stride = f.per_axis("stride", stride, len(x) - 2)
        dilation = f.per_axis("dilation", dilation, len(x) - 2)
        padding = f.padding_pairs(padding, x[2:], _extents(w[2:], dilation), stride)
        # Where both orders put the weights in the same places, they make one problem.
        w_channels_last = w_channels_last and w[1] > 1 and math.prod(w[2:]) > 1
        problem = cls(
            x, w, stride, padding, dilation, groups, bias, activation, dtype,
            channels_last, w_channels_last, device,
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
        shapes = {"x": self.x, "w": self.w, "the output": self.y, "the padded input": self.padded}
        for name, shape in shapes.items():
            if math.prod(shape) > _MOST_ELEMENTS:
                raise ArgumentError(
                    f"{name} would have shape {format_shape(shape)}, over the limit of 2^48 "
                    "elements; check the shapes and the padding"
                )

    @property
    def rank(self) -> int:
        """The number of spatial axes."""
        return len(self.x) - 2

    @property
    def window(self) -> Shape:
        return self.w[2:]

    @property
    def extents(self) -> Shape:
        """What a dilated window spans of the input."""
        return _extents(self.window, self.dilation)

    @property
    def padded(self) -> Shape:
        return tuple(size + sum(pair) for size, pair in zip(self.x[2:], self.padding))

    @property
    def y(self) -> Shape:
        sizes = ((n - e) // s + 1 for n, e, s in zip(self.padded, self.extents, self.stride))
        return (self.x[0], self.w[0], *sizes)

    @property
    def inputs(self) -> dict[str, Tensor]:
        inputs = {
            "x": Tensor.dense(self.x, self.dtype, self.channels_last),
            "w": Tensor.dense(self.w, self.dtype, self.w_channels_last),
        }
        return inputs | ({"bias": Tensor.dense(self.w[:1], self.dtype)} if self.bias else {})

    @property
    def outputs(self) -> dict[str, Tensor]:
        return {"y": Tensor.dense(self.y, self.dtype, self.channels_last)}

    @property
    def flops(self) -> int:
        return 2 * math.prod(self.y) * math.prod(self.w[1:])

    def _linear(self, inputs: Arrays) -> np.ndarray:
        y = correlate(
            inputs["x"], inputs["w"], self.y, self.stride, self.padding, self.dilation, self.groups
        )
        if self.bias:
            y += inputs["bias"].astype(np.float64).reshape(-1, *[1] * self.rank)
        return y

    def reference(self, inputs: Arrays) -> dict[str, np.ndarray]:
        with np.errstate(all="ignore"):
            y = self._linear(inputs)
            return {"y": ACTIVATIONS[self.activation](y) if self.activation else y}

    def yardstick(self, inputs: Arrays) -> dict[str, np.ndarray]:
        with np.errstate(all="ignore"):
            return {"y": self._linear({name: np.abs(array) for name, array in inputs.items()})}

    def tolerance(self, exact: bool) -> float:
        return 1e-5 if exact and self.dtype == "float32" else _TOLERANCES[self.dtype]

    @classmethod
    def from_fields(cls, fields: Mapping[str, str]) -> Self:
        if missing := [name for name in ("x", "w") if name not in fields]:
            raise ArgumentError(
                f"conv needs {' and '.join(missing)}, as in: conv x=1x64x56x56 w=64x64x3x3"
            )
        values: dict[str, Any] = {}
        for name, text in fields.items():
            match f.one_of("field", name, _FIELDS):
                case "x" | "w" | "stride" | "dilation":
                    values[name] = f.parse_numbers(name, text)
                case "groups":
                    values[name] = f.parse_number(name, text)
                case "padding":
                    values[name] = f.parse_padding(text)
                case "bias":
                    values[name] = f.parse_flag(name, text)
                case "layout" | "w_layout":
                    values[name.replace("layout", "channels_last")] = f.parse_layout(name, text)
                case "activation" if text.lower() == "none":
                    pass
                case _:
                    values[name] = text.lower()
        return cls.of(**values)

    def fields(self) -> dict[str, str]:
        texts = {
            "x": format_shape(self.x),
            "w": format_shape(self.w),
            "stride": f.format_numbers(self.stride),
            "padding": f.format_padding(self.padding),
            "dilation": f.format_numbers(self.dilation),
            "groups": str(self.groups),
            "bias": str(self.bias).lower(),
            "activation": self.activation or "none",
            "dtype": self.dtype,
            "layout": f.format_layout(True, self.rank) if self.channels_last else "NCHW",
            "w_layout": f.format_layout(True, self.rank) if self.w_channels_last else "NCHW",
            "device": self.device,
        }
        return {name: text for name, text in texts.items() if text != _FIELDS[name]}

    def summary(self) -> dict[str, Any]:
        return {
            "input": list(self.x),
            "weight": list(self.w),
            "output": list(self.y),
            "stride": list(self.stride),
            "padding": [list(pair) for pair in self.padding],
            "dilation": list(self.dilation),
            "groups": self.groups,
            "bias": self.bias,
            "activation": self.activation,
            "dtype": self.dtype,
            "layout": f.format_layout(self.channels_last, self.rank),
            "device": self.device,
        }

    @property
    def key(self) -> str:
        # The order of the weights hardly matters to speed, and records name their device anyway.
        plain = attrs.evolve(self, w_channels_last=False, device=self.device.partition(":")[0])
        # Nor does padding that no window reaches, so equal ends stand for all that act like them.
        even = attrs.evolve(plain, padding=tuple((before, before) for before, _ in self.padding))
        return str(even if even.y == self.y else plain)


_FIELDS = {
    "x": None,
    "w": None,
    "stride": "1",
    "padding": "0",
    "dilation": "1",
    "groups": "1",
    "bias": "false",
    "activation": "none",
    "dtype": "float32",
    "layout": "NCHW",
    "w_layout": "NCHW",
    "device": "cpu",
}
"""The words of a problem's text, with their defaults."""


def _extents(window: Shape, dilation: Shape) -> Shape:
    return tuple((taps - 1) * gap + 1 for taps, gap in zip(window, dilation))


def check_layer(
    w: Shape,
    *,
    stride: Any,
    padding: Any,
    dilation: Any,
    groups: int,
    activation: str | None,
    dtype: str,
) -> None:
    """The rules that can be checked before x is known."""
    if not 3 <= len(w) <= 5 or min(w) < 1:
        raise ArgumentError(
            f"w has shape {w}; it needs (filters, channels / groups, window...), with one to three "
            "window axes and no empty axis"
        )
    if w[0] % f.whole_number("groups", groups, 1):
        raise ArgumentError(
            f"groups={groups} does not divide the {w[0]} filters of w; use a divisor of {w[0]}"
        )
    if dtype not in _TOLERANCES:
        raise ArgumentTypeError(
            f"dtype={dtype!r} is not served; use one of {', '.join(_TOLERANCES)}"
        )
    if activation is not None:
        f.one_of("activation", activation, ACTIVATIONS)
    f.per_axis("dilation", dilation, len(w) - 2)
    f.padding_pairs(padding, w[2:], w[2:], f.per_axis("stride", stride, len(w) - 2))


def _check_input(x: Shape, w: Shape, groups: int) -> None:
    if len(x) != len(w) or x[0] < 0 or min(x[1:]) < 1:
        raise ArgumentError(
            f"x has shape {x}; it needs (batch, channels, spatial...), with {len(w)} axes like "
            f"w={format_shape(w)}, and only the batch may be empty"
        )
    if x[1] != w[1] * groups:
        remedy = "shapes are (N, C, spatial...) in every layout"
        if x[1] % w[1] == 0 and w[0] % (x[1] // w[1]) == 0:
            remedy = f"use groups={x[1] // w[1]} if the layer is grouped; {remedy}"
        raise ArgumentError(
            f"x={format_shape(x)} has {x[1]} channels, but w={format_shape(w)} with "
            f"groups={groups} takes {w[1] * groups}; {remedy}"
        )

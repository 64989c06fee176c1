"""The shapes and types that make a convolution, with an error for each way to miss them."""

from typing import Any

from kernelry.errors import ArgumentError, ArgumentTypeError
from kernelry.problems import fields as f
from kernelry.problems.activations import ACTIVATIONS
from kernelry.problems.dtypes import SUM_DTYPES
from kernelry.problems.tensor import Shape, format_shape


def extents(window: Shape, dilation: Shape) -> Shape:
    return tuple((taps - 1) * gap + 1 for taps, gap in zip(window, dilation))


def check_weights(w: Shape, groups: int, axes: tuple[str, str] = ("filters", "channels")) -> None:
    if not 3 <= len(w) <= 5 or min(w) < 1:
        raise ArgumentError(
            f"w has shape {w}; it needs ({axes[0]}, {axes[1]} / groups, window...), with one to "
            "three window axes and no empty axis"
        )
    if w[0] % f.whole_number("groups", groups, 1):
        raise ArgumentError(
            f"groups={groups} does not divide the {w[0]} {axes[0]} of w; use a divisor of {w[0]}"
        )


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
    check_weights(w, groups)
    if dtype not in SUM_DTYPES:
        raise ArgumentTypeError(
            f"dtype={dtype!r} is not served; use one of {', '.join(SUM_DTYPES)}"
        )
    if activation is not None:
        f.one_of("activation", activation, ACTIVATIONS)
    f.per_axis("dilation", dilation, len(w) - 2)
    f.padding_pairs(padding, w[2:], w[2:], f.per_axis("stride", stride, len(w) - 2))


def check_images(name: str, shape: Shape, w: Shape | None = None) -> None:
    ranks = range(3, 6) if w is None else [len(w)]
    if len(shape) not in ranks or shape[0] < 0 or min(shape[1:]) < 1:
        axes = "three to five axes" if w is None else f"{len(w)} axes like w={format_shape(w)}"
        raise ArgumentError(
            f"{name} has shape {shape}; it needs (batch, channels, spatial...), with {axes}, and "
            "only the batch may be empty"
        )
    f.check_size(name, shape)


def check_input(x: Shape, w: Shape, groups: int) -> None:
    check_images("x", x, w)
    if x[1] != w[1] * groups:
        remedy = "shapes are (N, C, spatial...) in every layout"
        if x[1] % w[1] == 0 and w[0] % (x[1] // w[1]) == 0:
            remedy = f"use groups={x[1] // w[1]} if the layer is grouped; {remedy}"
        raise ArgumentError(
            f"x={format_shape(x)} has {x[1]} channels, but w={format_shape(w)} with "
            f"groups={groups} takes {w[1] * groups}; {remedy}"
        )


def transposed(
    x: Shape, w: Shape, stride: Any, padding: Any, output_padding: Any, dilation: Any, groups: int
) -> tuple[Shape, f.Padding]:
    """A transposed convolution's output shape, and the padding with which that convolves to x's."""
    check_weights(w, groups, ("channels", "filters"))
    check_images("x", x, w)
    if x[1] != w[0]:
        raise ArgumentError(
            f"x={format_shape(x)} has {x[1]} channels, but w={format_shape(w)} takes {w[0]}; a "
            "transposed convolution's w is (channels, filters / groups, window...)"
        )
    if isinstance(padding, str) and padding == "same":
        raise ArgumentError("padding='same' is not for a transposed convolution; give numbers")
    rank = len(x) - 2
    stride, dilation = f.per_axis("stride", stride, rank), f.per_axis("dilation", dilation, rank)
    extra = f.per_axis("output_padding", output_padding, rank, least=0)
    if any(more >= max(step, gap) for more, step, gap in zip(extra, stride, dilation)):
        raise ArgumentError(
            f"output_padding={output_padding!r} must be below the stride {stride} or the dilation "
            f"{dilation} on each axis"
        )
    spans = extents(w[2:], dilation)
    sizes, pairs = [], []
    axes = zip(x[2:], stride, spans, f.padding_pairs(padding, x[2:], spans, stride), extra)
    for size, step, span, (before, after), more in axes:
        sizes.append((size - 1) * step + span - before - after + more)
        # Each whole stride of output padding would make room for one more window.
        pairs.append((before, after - more // step * step))
    if min(sizes) < 1:
        raise ArgumentError(
            f"padding={padding!r} leaves an output of {format_shape(tuple(sizes))}; use less"
        )
    return (x[0], w[1] * groups, *sizes), tuple(pairs)

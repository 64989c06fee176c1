"""The gradients of a convolution, the transposed convolution, and its gradients."""

import math
from typing import Any

from kernelry.errors import ArgumentError
from kernelry.ops.call import SolverName, call, present
from kernelry.problems import (
    ConvBackwardBias,
    ConvBackwardData,
    ConvBackwardWeights,
    ConvProblem,
    Problem,
    Tensor,
)
from kernelry.problems import fields as f
from kernelry.problems.tensor import Shape


def conv_backward_data(
    dy: Any,
    w: Any,
    input_shape: Any,
    *,
    stride: Any = 1,
    padding: Any = 0,
    dilation: Any = 1,
    groups: int = 1,
    solver: SolverName = None,
    out: Any = None,
) -> Any:
    """The gradient of `conv`'s x, which has `input_shape`. It has the layout and kind of dy."""
    options = input_shape, stride, padding, dilation, groups
    return call(_backward_data, {"dy": dy, "w": w}, options, solver, out)


def conv_backward_weights(
    x: Any,
    dy: Any,
    weight_shape: Any,
    *,
    stride: Any = 1,
    padding: Any = 0,
    dilation: Any = 1,
    groups: int = 1,
    solver: SolverName = None,
    out: Any = None,
) -> Any:
    """The gradient of `conv`'s w, which has `weight_shape`. It has the layout and kind of x."""
    options = weight_shape, stride, padding, dilation, groups
    return call(_backward_weights, {"x": x, "dy": dy}, options, solver, out)


def conv_backward_bias(dy: Any, *, solver: SolverName = None, out: Any = None) -> Any:
    """The gradient of the bias of `conv` or `conv_transpose`: the sum of each channel of dy."""
    return call(_backward_bias, {"dy": dy}, (), solver, out)


def conv_transpose(
    x: Any,
    w: Any,
    bias: Any = None,
    *,
    stride: Any = 1,
    padding: Any = 0,
    output_padding: Any = 0,
    dilation: Any = 1,
    groups: int = 1,
    solver: SolverName = None,
    out: Any = None,
) -> Any:
    """Spread x, (N, C, spatial...), by w, (C, K / groups, window...), as torch does.

    `padding` is cut off the result, and `output_padding` lengthens it at the end.
    """
    arrays = {"x": x, "w": w} | present(bias=bias)
    options = stride, padding, output_padding, dilation, groups
    return call(_transpose, arrays, options, solver, out, {"x": "dy"})


def conv_transpose_backward_data(
    dy: Any,
    w: Any,
    input_shape: Any,
    *,
    stride: Any = 1,
    padding: Any = 0,
    output_padding: Any = 0,
    dilation: Any = 1,
    groups: int = 1,
    solver: SolverName = None,
    out: Any = None,
) -> Any:
    """The gradient of `conv_transpose`'s x, which has `input_shape`."""
    options = input_shape, stride, padding, output_padding, dilation, groups
    return call(_transpose_backward_data, {"dy": dy, "w": w}, options, solver, out, {"dy": "x"})


def conv_transpose_backward_weights(
    x: Any,
    dy: Any,
    weight_shape: Any,
    *,
    stride: Any = 1,
    padding: Any = 0,
    output_padding: Any = 0,
    dilation: Any = 1,
    groups: int = 1,
    solver: SolverName = None,
    out: Any = None,
) -> Any:
    """The gradient of `conv_transpose`'s w, which has `weight_shape`."""
    options = weight_shape, stride, padding, output_padding, dilation, groups
    return call(
        _transpose_backward_weights,
        {"x": x, "dy": dy},
        options,
        solver,
        out,
        {"x": "dy", "dy": "x"},
    )


def _traits(device: str, *images: Tensor, w: Tensor | None = None) -> dict[str, Any]:
    """The type and the layouts. An image of one channel or one pixel is in both, and has no say."""
    telling = (t for t in images if min(math.prod(t.shape[1:2]), math.prod(t.shape[2:])) > 1)
    last = next(telling, images[0]).channels_last
    return {
        "dtype": images[0].dtype,
        "channels_last": last,
        "w_channels_last": w.channels_last if w else last,
        "device": device,
    }


def _forward(x: Shape, w: Shape, dy: Tensor, *geometry: Any, **traits: Any) -> ConvProblem:
    options = dict(zip(("stride", "padding", "dilation", "groups"), geometry))
    forward = ConvProblem.of(x, w, **options, **traits)
    _check_gradient(dy, forward.y, x, w, options)
    return forward


def _transposing(
    x: Shape, w: Shape, dy: Tensor | None, *geometry: Any, **traits: Any
) -> ConvBackwardData:
    options = dict(zip(("stride", "padding", "output_padding", "dilation", "groups"), geometry))
    problem = ConvBackwardData.transposing(x, w, **options, **traits)
    if dy:
        _check_gradient(dy, problem.forward.x, x, w, options)
    return problem


def _check_gradient(dy: Tensor, y: Shape, x: Shape, w: Shape, options: dict[str, Any]) -> None:
    if dy.shape != y:
        given = ", ".join(f"{name}={value!r}" for name, value in options.items())
        raise ArgumentError(
            f"dy has shape {dy.shape}, but {y} is expected: the output for an input of {x} and "
            f"weights of {w} with {given}; pass the forward call's shapes and arguments"
        )


def _backward_data(device: str, x: Any, *geometry: Any, dy: Tensor, w: Tensor) -> Problem:
    x, traits = f.shape_of("input_shape", x), _traits(device, dy, w=w)
    return ConvBackwardData(_forward(x, w.shape, dy, *geometry, **traits))


def _backward_weights(device: str, w: Any, *geometry: Any, x: Tensor, dy: Tensor) -> Problem:
    w, traits = f.shape_of("weight_shape", w), _traits(device, x, dy)
    return ConvBackwardWeights(_forward(x.shape, w, dy, *geometry, **traits))


def _backward_bias(device: str, *, dy: Tensor) -> Problem:
    return ConvBackwardBias(dy.shape, dy.dtype, dy.channels_last, device)


def _transpose(
    device: str, *geometry: Any, x: Tensor, w: Tensor, bias: Tensor | None = None
) -> Problem:
    traits = _traits(device, x, w=w) | {"bias": bias is not None}
    return _transposing(x.shape, w.shape, None, *geometry, **traits)


def _transpose_backward_data(device: str, x: Any, *geometry: Any, dy: Tensor, w: Tensor) -> Problem:
    x, traits = f.shape_of("input_shape", x), _traits(device, dy, w=w)
    return _transposing(x, w.shape, dy, *geometry, **traits).forward


def _transpose_backward_weights(
    device: str, w: Any, *geometry: Any, x: Tensor, dy: Tensor
) -> Problem:
    w, traits = f.shape_of("weight_shape", w), _traits(device, x, dy)
    forward = _transposing(x.shape, w, dy, *geometry, **traits).forward
    return ConvBackwardWeights(forward)

"""Copies into other orders, layouts and types."""

from collections.abc import Sequence
from typing import Any

import attrs
import numpy as np

from kernelry.errors import ArgumentError, ArgumentTypeError
from kernelry.ops.call import SolverName, call
from kernelry.ops.members import NAMES, leading, members
from kernelry.problems import Concat, Reorder, Shuffle, Tensor
from kernelry.problems.dtypes import BYTES, FLOATS, check_served, name_of
from kernelry.problems.reorder import Parameter

_PLAIN = float, int, np.generic, list, tuple
_WHOLE = {name: range(np.iinfo(name).min, np.iinfo(name).max + 1) for name in (*BYTES, "int32")}
_DEQUANTIZING = {"zero_point": "source_zero_point"}


def concat(
    arrays: Sequence[Any], axis: int = 0, *, solver: SolverName = None, out: Any = None
) -> Any:
    """Joins 1 to 64 arrays of one type along an axis. The result has the largest one's layout."""
    return call(_pose_concat, members(arrays), (axis,), solver, out, NAMES)


def _pose_concat(device: str, axis: int, **arrays: Tensor) -> Concat:
    shapes = [x.shape for x in arrays.values()]
    return Concat.on(leading(arrays.values()), device, x=shapes, axis=axis)


def shuffle(
    x: Any, groups: int, *, axis: int = 1, solver: SolverName = None, out: Any = None
) -> Any:
    """Cuts the channels into `groups` runs, and takes a channel of each in turn.

    The gradient is the shuffle of dy with `x.shape[axis] // groups` groups.
    """
    return call(_pose_shuffle, {"x": x}, (groups, axis), solver, out)


def _pose_shuffle(device: str, groups: int, axis: int, x: Tensor) -> Shuffle:
    return Shuffle.on(x, device, x=x.shape, groups=groups, axis=axis)


def reorder(
    x: Any,
    *,
    layout: str | Sequence[int] | None = None,
    dtype: Any = None,
    scale: Any = None,
    source_zero_point: Any = None,
    zero_point: Any = None,
    axis: int = 1,
    solver: SolverName = None,
    out: Any = None,
) -> Any:
    """(x - source_zero_point) * scale + zero_point, with x's shape, in another layout or type.

    `layout` is a name, such as "NCHW" or "NHWC", or the axes from the outermost to the innermost.
    Scale and zero points are a number, or one for each element along `axis`. Floats, int8, uint8
    and int32 convert to each other: for the last three, the product is rounded, halves to even and
    NaN to 0, and the sum saturates. A copy that converts nothing keeps every bit.
    """
    given = _given(x, source_zero_point=source_zero_point, scale=scale, zero_point=zero_point)
    return call(_pose_reorder, given, (layout, dtype, axis), solver, out)


def quantize(
    x: Any,
    scale: Any,
    zero_point: Any = None,
    *,
    axis: int = 1,
    dtype: Any = None,
    solver: SolverName = None,
    out: Any = None,
) -> Any:
    """round(x / scale) + zero_point, saturated, as ONNX's QuantizeLinear has it.

    By default the result is int8 if `zero_point` is, and else uint8.
    """
    given = _given(x, scale=_needed(scale), zero_point=zero_point)
    if isinstance(zero_point, (int, list, tuple)):
        _check_held(given["zero_point"], dtype)
    return call(_pose_quantize, given, (dtype, axis), solver, out)


def dequantize(
    x: Any,
    scale: Any,
    zero_point: Any = None,
    *,
    axis: int = 1,
    dtype: Any = None,
    solver: SolverName = None,
    out: Any = None,
) -> Any:
    """(x - zero_point) * scale, as ONNX's DequantizeLinear has it.

    By default the result has the scale's type if that is a half type, and else float32.
    """
    given = _given(x, zero_point=zero_point, scale=_needed(scale))
    return call(_pose_dequantize, given, (dtype, axis), solver, out, _DEQUANTIZING)


def _needed(scale: Any) -> Any:
    if scale is None:
        raise ArgumentTypeError("scale=None must be a number or an array")
    return scale


def _given(x: Any, **parameters: Any) -> dict[str, Any]:
    """Numbers become arrays, so that a call with other values needs no new plan."""
    given = {"x": x}
    for name, value in parameters.items():
        if value is not None:
            try:
                given[name] = np.asarray(value) if isinstance(value, _PLAIN) else value
            except ValueError:
                raise ArgumentError(f"{name} is ragged; give a number or a flat list") from None
    return given


def _check_held(zero_points: np.ndarray, dtype: Any) -> None:
    """Python's numbers have no type that would keep them within the result's range."""
    name = "uint8" if dtype is None else name_of(dtype)
    if (held := _WHOLE.get(name)) and zero_points.dtype.kind == "i":
        for number in zero_points.ravel().tolist():
            if number not in held:
                raise ArgumentError(
                    f"zero_point has {number}, but the result is {name}; give {held[0]} to "
                    f"{held[-1]}, or another dtype"
                )


def _pose_reorder(
    device: str, layout: Any, dtype: Any, axis: int, x: Tensor, **parameters: Tensor
) -> Reorder:
    given = {name: Parameter(tensor.dtype, tensor.shape) for name, tensor in parameters.items()}
    to_dtype = None if dtype is None else name_of(dtype)
    return Reorder.on(x, device, x=x.shape, to_layout=layout, to_dtype=to_dtype, axis=axis, **given)


def _pose_quantize(device: str, dtype: Any, axis: int, **arrays: Tensor) -> Reorder:
    found = arrays["zero_point"].dtype if "zero_point" in arrays else None
    dtype = (found if found in BYTES else "uint8") if dtype is None else dtype
    check_served("quantize", name_of(dtype), tuple(_WHOLE))
    return attrs.evolve(_pose_reorder(device, None, dtype, axis, **arrays), divide=True)


def _pose_dequantize(device: str, dtype: Any, axis: int, **arrays: Tensor) -> Reorder:
    found = arrays["scale"].dtype
    dtype = (found if found.endswith("float16") else "float32") if dtype is None else dtype
    check_served("dequantize's x", arrays["x"].dtype, tuple(_WHOLE))
    check_served("dequantize", name_of(dtype), FLOATS)
    renamed = {_DEQUANTIZING.get(name, name): tensor for name, tensor in arrays.items()}
    return _pose_reorder(device, None, dtype, axis, **renamed)

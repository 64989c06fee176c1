"""Zero points and scales, as a caller gives them."""

from typing import Any

import attrs
import numpy as np

from kernelry.errors import ArgumentError, ArgumentTypeError
from kernelry.problems import Tensor
from kernelry.problems.dtypes import BYTES, name_of


def _copied(values: Any) -> np.ndarray:
    return np.asarray(values).copy()


@attrs.frozen(kw_only=True, eq=False)
class Quantization:
    """The zero points of an 8-bit convolution, and how its int32 sums become 8 bits again.

    `w_zero` and `scale` are a number or one for each filter. With a `scale`, which is x's times w's
    over y's, the result is sums * scale + y_zero, rounded and saturated, in `dtype` or x's type.
    """

    x_zero: np.ndarray = attrs.field(default=0, converter=_copied)
    w_zero: np.ndarray = attrs.field(default=0, converter=_copied)
    scale: np.ndarray | None = attrs.field(
        default=None, converter=attrs.converters.optional(_copied)
    )
    y_zero: np.ndarray = attrs.field(default=0, converter=_copied)
    dtype: Any = None

    def __attrs_post_init__(self) -> None:
        if self.scale is None:
            if self.y_zero.any() or self.dtype is not None:
                raise ArgumentError("y_zero and dtype describe a scaled result; give a scale too")
            return
        limits = np.finfo(np.float32)
        if (
            self.scale.dtype.kind not in "fiu"
            or not ((limits.tiny <= self.scale) & (self.scale <= limits.max)).all()
        ):
            raise ArgumentError(f"scale={self.scale} must be positive and finite in float32")

    def y_dtype(self, x: Tensor) -> str:
        if self.scale is None:
            return "int32"
        dtype = x.dtype if self.dtype is None else self.dtype
        name = name_of(dtype)
        if name not in BYTES:
            raise ArgumentTypeError(f"a scaled result is int8 or uint8, not {name}")
        return name

    def operands(self, x: Tensor, w: Tensor) -> dict[str, np.ndarray]:
        """Checked against x and w, and without zero points that are zero."""
        if x.dtype not in BYTES or w.dtype not in BYTES:
            raise ArgumentTypeError(
                f"quantization is for int8 and uint8, but x is {x.dtype} and w is {w.dtype}"
            )
        filters = w.shape[0] if w.shape else 1
        arrays = {
            "x_zero": _zero_point("x_zero", self.x_zero, 1, x.dtype),
            "w_zero": _zero_point("w_zero", self.w_zero, filters, w.dtype),
        }
        arrays = {name: array for name, array in arrays.items() if array.any()}
        if self.scale is not None:
            arrays["scale"] = _spread("scale", self.scale, filters, "float32")
            arrays["y_zero"] = _zero_point("y_zero", self.y_zero, 1, self.y_dtype(x))
        return arrays


def _spread(name: str, values: np.ndarray, count: int, dtype: str) -> np.ndarray:
    if values.shape not in ((), (1,), (count,)):
        each = f", or one for each of the {count} filters" * (count > 1)
        raise ArgumentError(f"{name} has shape {values.shape}; give one number{each}")
    return np.full(count, values, dtype)


def _zero_point(name: str, values: np.ndarray, count: int, dtype: str) -> np.ndarray:
    limits = np.iinfo(dtype)
    if values.dtype.kind not in "iu" or not ((limits.min <= values) & (values <= limits.max)).all():
        raise ArgumentError(
            f"{name}={values} must be whole and from {limits.min} to {limits.max}, like {dtype}"
        )
    return _spread(name, values, count, "int32")

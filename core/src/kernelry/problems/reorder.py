"""A copy into another layout or type, with scales and zero points."""

import re
from collections.abc import Mapping
from typing import Annotated, Any, ClassVar

import attrs
import numpy as np

from kernelry.errors import ArgumentError, ArgumentTypeError
from kernelry.problems import dtypes, forms
from kernelry.problems import fields as f
from kernelry.problems.base import Arrays
from kernelry.problems.copies import Copy
from kernelry.problems.operation import checked_order, read_order, write_order
from kernelry.problems.tensor import Shape, Tensor, numpy_dtype

CONVERTED = (*dtypes.FLOATS, *dtypes.BYTES, "int32")
_PARAMETERS = "source_zero_point", "scale", "zero_point"


@attrs.frozen
class Parameter:
    """A scale or a zero point. In the text it is `float32`, or `float32[64]` with an axis."""

    dtype: str
    shape: Shape = ()

    @classmethod
    def read(cls, name: str, text: str) -> "Parameter":
        if not (found := re.fullmatch(r"(\w+)(\[.+\])?", text.lower())):
            raise ArgumentError(f"{name}={text!r} must be a type, such as float32 or float32[64]")
        return cls(found[1], f.parse_numbers(name, found[2]) if found[2] else ())

    def __str__(self) -> str:
        return self.dtype + (f"[{self.shape[0]}]" if self.shape else "")


Given = Annotated[Parameter, forms.Form(Parameter.read)]
NewOrder = Annotated[Shape, forms.Form(read_order, lambda o: write_order(o) if o else "NCHW")]


@attrs.frozen(kw_only=True)
class Reorder(Copy):
    """y = (x - source_zero_point) * scale + zero_point. Each of the three may be left out.

    For whole numbers the product is rounded, halves to even and NaN to 0, and the sum saturates.
    """

    primitive = "reorder"
    in_place: ClassVar = {"y": ("x",)}
    always_dense = _PARAMETERS

    x: forms.Sizes

    to_dtype: str | None = None
    to_layout: NewOrder | None = None
    """The result's, where they differ from x's."""

    source_zero_point: Given | None = None
    scale: Given | None = None
    zero_point: Given | None = None

    axis: int = 1
    """Along which a parameter runs, if it has several values."""

    divide: bool = False
    """Whether the scale divides, which rounds otherwise than multiplying by its inverse."""

    @property
    def y_dtype(self) -> str:
        return self.to_dtype or self.dtype

    @property
    def parameters(self) -> dict[str, Parameter]:
        return {name: given for name in _PARAMETERS if (given := getattr(self, name))}

    @property
    def is_copy(self) -> bool:
        return not self.parameters and self.y_dtype == self.dtype

    @property
    def sum_dtype(self) -> str:
        wide = self.dtype == "float64" or self.y_dtype in ("float64", "int32")
        return "float64" if wide else "float32"

    def checked(self) -> Mapping[str, Any]:
        for dtype in () if self.is_copy else (self.dtype, self.y_dtype):
            dtypes.check_served("a conversion", dtype, CONVERTED)
        axes = [self._checked_axis(name, given) for name, given in self.parameters.items()]
        if self.zero_point and "int" in self.y_dtype and "int" not in self.zero_point.dtype:
            raise ArgumentTypeError(
                f"zero_point is {self.zero_point.dtype}, but the result is {self.y_dtype}; give "
                "whole numbers"
            )
        old = checked_order("layout", self.layout, self.rank)
        new = old if self.to_layout is None else checked_order("layout", self.to_layout, self.rank)
        return {
            "to_dtype": None if self.y_dtype == self.dtype else self.y_dtype,
            "to_layout": None if new == old else new,
            "axis": next((axis for axis in axes if axis is not None), 1),
            "divide": self.divide and self.scale is not None,
        }

    def _checked_axis(self, name: str, given: Parameter) -> int | None:
        if given.dtype not in (served := (*CONVERTED, "int64")):
            raise ArgumentTypeError(f"{name} is {given.dtype}; use one of {', '.join(served)}")
        if given.shape in ((), (1,)):
            return None
        axis = f.axis_of("axis", self.axis, self.x)
        if given.shape != (self.x[axis],):
            raise ArgumentError(
                f"{name} has shape {given.shape}; give one number, or one for each of the "
                f"{self.x[axis]} elements along axis={self.axis}"
            )
        return axis

    def aligned(self, name: str) -> Tensor:
        """An input with the axes that make NumPy's rule broadcast it."""
        tensor = self.inputs[name]
        if name == "x":
            return tensor
        shape = tensor.shape + (1,) * (self.rank - 1 - self.axis) if tensor.size > 1 else ()
        return Tensor.dense(shape, tensor.dtype)

    def dense_inputs(self) -> dict[str, Tensor]:
        parameters = {n: Tensor.dense(p.shape, p.dtype) for n, p in self.parameters.items()}
        return {"x": self.tensor(self.x)} | parameters

    def dense_outputs(self) -> dict[str, Tensor]:
        order = self.layout if self.to_layout is None else self.to_layout
        return {"y": Tensor.ordered(self.x, self.y_dtype, order)}

    def sample(self, random: np.random.Generator, spread: float = 1) -> dict[str, np.ndarray]:
        inputs = super().sample(random, 100 * spread)
        if self.scale and self.scale.dtype in dtypes.FLOATS:
            scale = random.uniform(0.5, 2, self.scale.shape)
            inputs["scale"] = scale.astype(numpy_dtype(self.scale.dtype))
        elif self.scale:
            inputs["scale"] |= 1
        return inputs

    def compute(self, **inputs: np.ndarray) -> dict[str, np.ndarray]:
        whole = "int" in self.y_dtype and not self.is_copy
        dtype = self.sum_dtype if whole else "float64"  # The last bit decides which way halves go.
        given = {n: a.reshape(self.aligned(n).shape).astype(dtype) for n, a in inputs.items()}
        y = given["x"] - given.get("source_zero_point", 0)
        y = (np.divide if self.divide else np.multiply)(y, given.get("scale", 1), dtype=dtype)
        if not whole:
            return {"y": y + given.get("zero_point", 0)}
        limits, y = np.iinfo(self.y_dtype), np.rint(np.where(np.isnan(y), 0, y))
        return {"y": np.clip(y + given.get("zero_point", 0), limits.min, limits.max)}

    def yardstick(self, inputs: Arrays) -> dict[str, np.ndarray]:
        sizes = {name: abs(array.astype(np.float64)) for name, array in inputs.items()}
        if self.source_zero_point:
            sizes["source_zero_point"] *= -1
        return self.reference(sizes)

    def tolerance(self, exact: bool) -> float:
        return 0 if self.is_copy else dtypes.tolerance(self.y_dtype, exact)

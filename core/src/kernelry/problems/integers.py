"""What a convolution of 8-bit integers has beside its shapes."""

from collections.abc import Mapping

import attrs
import numpy as np

from kernelry.errors import ArgumentError, ArgumentTypeError
from kernelry.problems.dtypes import BYTES
from kernelry.problems.tensor import Tensor


@attrs.frozen
class Integers:
    """The sums are correlate(x - x_zero, w - w_zero) + bias, exact in wrapping int32.

    Padding counts as x_zero. If y has 8 bits, it is float32(sums) * scale, rounded to the nearest
    even number, plus y_zero, and saturated.
    """

    w_dtype: str
    y_dtype: str = "int32"

    x_zero: bool = False
    w_zero: bool = False
    """Whether there are such operands."""

    def check(self, activation: str | None, residual: bool) -> None:
        if self.w_dtype not in BYTES:
            raise ArgumentTypeError(f"w is {self.w_dtype}, but an 8-bit x needs int8 or uint8")
        if self.y_dtype not in ("int32", *BYTES):
            raise ArgumentTypeError(f"y cannot be {self.y_dtype}; use int32, int8 or uint8")
        if activation not in (None, "relu"):  # The others depend on the unit that y counts.
            raise ArgumentError(f"activation={activation!r} is not for integers; only relu is")
        if residual:
            raise ArgumentError("a residual is not for integers; add it to the result")

    def inputs(self, filters: int) -> dict[str, Tensor]:
        scaled = self.y_dtype in BYTES
        operands = {
            "x_zero": (self.x_zero, 1, "int32"),
            "w_zero": (self.w_zero, filters, "int32"),
            "scale": (scaled, filters, "float32"),
            "y_zero": (scaled, 1, "int32"),
        }
        return {
            name: Tensor.dense((size,), dtype)
            for name, (present, size, dtype) in operands.items()
            if present
        }

    def result(self, sums: np.ndarray, inputs: Mapping[str, np.ndarray]) -> np.ndarray:
        """y for sums whose last axis is the filters'."""
        if self.y_dtype not in BYTES:
            return sums
        rounded = np.rint(sums.astype(np.float32) * inputs["scale"]).astype(np.float64)
        limits = np.iinfo(self.y_dtype)
        return np.clip(rounded + inputs["y_zero"], limits.min, limits.max)

    def sample(
        self, tensors: Mapping[str, Tensor], terms: float, random: np.random.Generator
    ) -> dict[str, np.ndarray]:
        """Values over each type's whole range, with scales that saturate only some outputs."""
        dtypes = {"x_zero": tensors["x"].dtype, "w_zero": self.w_dtype, "y_zero": self.y_dtype}
        values = {}
        for name, tensor in tensors.items():
            if name == "scale":
                array = 1 / random.uniform(100 * terms**0.5, 200 * terms, tensor.shape)
            else:
                limits = np.iinfo("int16" if name == "bias" else dtypes.get(name, tensor.dtype))
                array = random.integers(
                    limits.min, limits.max, tensor.shape, np.int16, endpoint=True
                )
            values[name] = array.astype(tensor.dtype)
        return values

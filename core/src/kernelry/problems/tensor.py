"""The description of an array: shape, element type and strides."""

import math
from typing import Any, Self

import attrs
import numpy as np

Shape = tuple[int, ...]


def numpy_dtype(name: str) -> np.dtype[Any]:
    """NumPy's type of that name; it knows bfloat16 only through ml_dtypes."""
    if name == "bfloat16":
        import ml_dtypes

        return np.dtype(ml_dtypes.bfloat16)
    return np.dtype(name)


def format_shape(shape: Shape) -> str:
    return "x".join(map(str, shape))


@attrs.frozen
class Tensor:
    """Shapes are logical, (N, C, spatial...); the strides, in elements, give the layout."""

    shape: Shape
    dtype: str
    strides: Shape

    addressable: bool = True
    """False for an array in the other byte order, or with strides that split elements."""

    @classmethod
    def dense(cls, shape: Shape, dtype: str, channels_last: bool = False) -> Self:
        axes = range(len(shape))
        strides, step = [0] * len(shape), 1
        for axis in reversed([0, *axes[2:], 1] if channels_last else axes):
            strides[axis] = step
            step *= max(shape[axis], 1)
        return cls(shape, dtype, tuple(strides))

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def itemsize(self) -> int:
        return numpy_dtype(self.dtype).itemsize

    @property
    def nbytes(self) -> int:
        return self.size * self.itemsize

    @property
    def byte_strides(self) -> Shape:
        return tuple(stride * self.itemsize for stride in self.strides)

    @property
    def channels_last(self) -> bool:
        """Whether channels lie closer together in memory than pixels do."""
        if len(self.shape) < 3:
            return False
        channel = abs(self.strides[1])
        pixels = [abs(stride) for size, stride in zip(self.shape[2:], self.strides[2:]) if size > 1]
        if not pixels:
            return 0 < channel < abs(self.strides[-1])
        return 0 < channel <= min(pixels)

    def blank(self) -> np.ndarray:
        """A value that gives away an element which was never written."""
        return np.array(85 if "int" in self.dtype else np.nan, numpy_dtype(self.dtype))

    def matches(self, other: "Tensor") -> bool:
        """Whether both put each element in the same place. Axes of one element have no say."""
        alike = attrs.evolve(self, strides=other.strides) == other
        return alike and all(
            size == 1 or mine == theirs
            for size, mine, theirs in zip(self.shape, self.strides, other.strides)
        )

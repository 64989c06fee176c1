"""The description of an array: shape, element type and strides."""

import math
from typing import Any, Self

import attrs
import numpy as np

from kernelry.errors import ArgumentError

Shape = tuple[int, ...]

MOST_ELEMENTS = 2**48


def numpy_dtype(name: str) -> np.dtype[Any]:
    """NumPy's type of that name; it knows bfloat16 only through ml_dtypes."""
    if name == "bfloat16":
        import ml_dtypes

        return np.dtype(ml_dtypes.bfloat16)
    return np.dtype(name)


def format_shape(shape: Shape) -> str:
    return "x".join(map(str, shape))


def broadcast(*shapes: Shape) -> Shape | None:
    """By NumPy's rule; None if they do not fit."""
    rank = max(map(len, shapes))
    axes = [set(sizes) - {1} for sizes in zip(*((1,) * (rank - len(s)) + s for s in shapes))]
    if any(len(sizes) > 1 for sizes in axes):
        return None
    return tuple(max(sizes, default=1) for sizes in axes)


def channels_last_order(rank: int) -> Shape:
    return (0, *range(2, rank), 1)[:rank]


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
        return cls.ordered(shape, dtype, channels_last_order(len(shape)) if channels_last else ())

    @classmethod
    def ordered(cls, shape: Shape, dtype: str, order: Shape = ()) -> Self:
        """Dense, with these axes from the outermost to the innermost; by default row-major."""
        strides, step = [0] * len(shape), 1
        for axis in reversed(order or range(len(shape))):
            strides[axis] = step
            step *= max(shape[axis], 1)
        return cls(shape, dtype, tuple(strides))

    def with_strides(self, name: str, strides: Shape) -> Self:
        """Axes of one element get the stride 0, so that equal placings are equal."""
        tensor = attrs.evolve(self, strides=tuple(s * (n > 1) for n, s in zip(self.shape, strides)))
        if len(strides) != len(self.shape) or tensor.span.stop - tensor.span.start > MOST_ELEMENTS:
            raise ArgumentError(
                f"{name}={format_shape(strides)} does not fit the shape {self.shape}; give a "
                "stride, in elements, for each axis, and span at most 2^48"
            )
        return tensor

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def itemsize(self) -> int:
        return numpy_dtype(self.dtype).itemsize

    @property
    def is_whole(self) -> bool:
        return "int" in self.dtype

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

    @property
    def order(self) -> Shape:
        """The axes from the outermost to the innermost; one of the usual orders if that fits."""
        rank = len(self.shape)
        telling = [axis for axis in range(rank) if self.shape[axis] > 1 and self.strides[axis]]
        found = sorted(telling, key=lambda axis: -abs(self.strides[axis]))
        usual = [tuple(range(rank)), channels_last_order(rank)]
        for order in reversed(usual) if self.channels_last else usual:
            if [axis for axis in order if axis in telling] == found:
                return order
        return (*(axis for axis in range(rank) if axis not in telling), *found)

    @property
    def span(self) -> range:
        """The offsets from the lowest to the highest element, counted from the first."""
        ends = [(size - 1) * stride for size, stride in zip(self.shape, self.strides)]
        low, high = sum(min(end, 0) for end in ends), sum(max(end, 0) for end in ends)
        return range(low, high + 1) if self.size else range(0)

    @property
    def overlaps_itself(self) -> bool:
        """Whether several elements may be in one place, as in a broadcast or sliding view."""
        reach = 0
        for stride, size in sorted(zip(map(abs, self.strides), self.shape)):
            if size > 1 and stride <= reach:
                return self.size > 0
            reach += stride * (size - 1)
        return False

    @property
    def span_bytes(self) -> int:
        return len(self.span) * self.itemsize

    def within(self, memory: Any, start: int = 0) -> np.ndarray:
        """The array whose lowest element is `start` bytes into that memory."""
        first = start - self.span.start * self.itemsize
        return np.ndarray(self.shape, numpy_dtype(self.dtype), memory, first, self.byte_strides)

    def holding(self, values: np.ndarray) -> np.ndarray:
        """What is read back after storing these values: those in one place become equal."""
        if not self.overlaps_itself:
            return values
        array = self.within(np.empty(self.span_bytes, np.uint8))
        array[...] = values
        return array.copy()

    def blank(self) -> np.ndarray:
        """A value that gives away an element which was never written."""
        return np.array(85 if self.is_whole else np.nan, numpy_dtype(self.dtype))

    def matches(self, other: "Tensor") -> bool:
        """Whether both put each element in the same place. Axes of one element have no say."""
        alike = attrs.evolve(self, strides=other.strides) == other
        return alike and all(
            size == 1 or mine == theirs
            for size, mine, theirs in zip(self.shape, self.strides, other.strides)
        )

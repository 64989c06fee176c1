"""A convolution as kernels see it: always three spatial axes, and always a bias."""

import functools
import math
from typing import Any

import attrs
import numpy as np

from kernelry.problems import ConvProblem
from kernelry.problems.tensor import Shape, numpy_dtype
from kernelry.solvers import Buffer, operands, table


@attrs.frozen
class Geometry:
    """Tuples are (depth, height, width). A problem of fewer axes has the last ones."""

    batch: int
    groups: int
    channels: int
    filters: int
    """Both count one group."""

    x_size: Shape
    y_size: Shape
    window: Shape
    stride: Shape
    dilation: Shape
    before: Shape
    """The padding before each axis. That after it follows from `y_size`."""

    @classmethod
    @functools.lru_cache(maxsize=256)  # Each hook of each solver asks.
    def of(cls, problem: ConvProblem) -> "Geometry":
        before = (pair[0] for pair in problem.padding)
        axes = zip(
            problem.x[2:], problem.y[2:], problem.window, problem.stride, problem.dilation, before
        )
        # Axes along which nothing happens go first, since kernels are quickest along the last.
        busy = [axis for axis in axes if (*axis[:3], axis[5]) != (1, 1, 1, 0)]
        sizes = zip(*[(1, 1, 1, 1, 1, 0)] * (3 - len(busy)), *busy)
        return cls(
            problem.x[0], problem.groups, problem.w[1], problem.w[0] // problem.groups, *sizes
        )

    @property
    def taps(self) -> int:
        return math.prod(self.window)

    @property
    def depth(self) -> int:
        """The products in one output value."""
        return self.taps * self.channels

    @property
    def x_pixels(self) -> int:
        return math.prod(self.x_size)

    @property
    def y_pixels(self) -> int:
        return math.prod(self.y_size)

    @property
    def fresh_rows(self) -> int:
        """The last rows of a window, which no window above it has read."""
        return min(self.window[1], self.stride[1] // math.gcd(self.stride[1], self.dilation[1]))

    @property
    def run_kind(self) -> int:
        """How a `simd.windows.PaddedRun` reads along the last axis."""
        return self.stride[2] if self.stride[2] <= 2 else 0

    def span(self, axis: int, outputs: int) -> int:
        """The inputs, padding included, that so many outputs along an axis reach over."""
        return (outputs - 1) * self.stride[axis] + (self.window[axis] - 1) * self.dilation[axis] + 1

    def arguments(self, problem: ConvProblem) -> dict[str, Any]:
        """All operands but w, a bias in any case, and the `sizes`, as arguments of a step."""
        buffers = operands(problem)
        del buffers["w"]
        return {"bias": bias_of(problem), **buffers, **self.sizes()}

    def sizes(self) -> dict[str, Any]:
        derived = {name: getattr(self, name) for name in ("x_pixels", "y_pixels", "fresh_rows")}
        return attrs.asdict(self, recurse=False) | derived


def bias_of(problem: ConvProblem) -> Buffer:
    """Zeros stand in for a missing bias, so that one kernel serves both cases."""
    return operands(problem).get("bias") or zeros(
        problem.w[0], "int32" if problem.integers else problem.dtype
    )


def zeros(count: int, dtype: str = "float32") -> Buffer:
    return table(np.zeros(count, numpy_dtype(dtype)), dtype)


def weight_steps(problem: ConvProblem) -> tuple[int, int]:
    """The distances in w from one channel to the next, and from one tap to the next."""
    return (1, problem.w[1]) if problem.w_channels_last else (math.prod(problem.window), 1)

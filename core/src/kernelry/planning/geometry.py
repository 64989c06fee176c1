"""A convolution as kernels see it: always three spatial axes, and always a bias."""

import math
from typing import Any

import attrs
import numpy as np

from kernelry.problems import ConvProblem
from kernelry.problems.tensor import Shape, numpy_dtype
from kernelry.solvers import Buffer, operands, table


def _in_3d(values: Shape, neutral: int = 1) -> Shape:
    return (neutral,) * (3 - len(values)) + values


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
    def of(cls, problem: ConvProblem) -> "Geometry":
        return cls(
            problem.x[0],
            problem.groups,
            problem.w[1],
            problem.w[0] // problem.groups,
            _in_3d(problem.x[2:]),
            _in_3d(problem.y[2:]),
            _in_3d(problem.window),
            _in_3d(problem.stride),
            _in_3d(problem.dilation),
            _in_3d(tuple(before for before, _ in problem.padding), 0),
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

    def span(self, axis: int, outputs: int) -> int:
        """The inputs, padding included, that so many outputs along an axis reach over."""
        return (outputs - 1) * self.stride[axis] + (self.window[axis] - 1) * self.dilation[axis] + 1

    def arguments(self, problem: ConvProblem) -> dict[str, Any]:
        """x, y, the bias and these sizes, as arguments of a step."""
        buffers = operands(problem)
        arrays = {"x": buffers["x"], "y": buffers["y"], "bias": bias_of(problem)}
        derived = {name: getattr(self, name) for name in ("x_pixels", "y_pixels", "fresh_rows")}
        return arrays | attrs.asdict(self, recurse=False) | derived


def bias_of(problem: ConvProblem) -> Buffer:
    """Zeros stand in for a missing bias, so that one kernel serves both cases."""
    return operands(problem).get("bias") or zeros(problem.w[0], problem.dtype)


def zeros(count: int, dtype: str = "float32") -> Buffer:
    return table(np.zeros(count, numpy_dtype(dtype)), dtype)


def weight_steps(problem: ConvProblem) -> tuple[int, int]:
    """The distances in w from one channel to the next, and from one tap to the next."""
    return (1, problem.w[1]) if problem.w_channels_last else (math.prod(problem.window), 1)

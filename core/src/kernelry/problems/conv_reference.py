"""Convolution by its definition, in float64: what every solver is checked against."""

import numpy as np

from kernelry.problems.fields import Padding
from kernelry.problems.tensor import Shape

_CHUNK = 1 << 21  # elements of x and y that are worked on at a time


def correlate(
    x: np.ndarray,
    w: np.ndarray,
    y_shape: Shape,
    stride: Shape,
    padding: Padding,
    dilation: Shape,
    groups: int,
) -> np.ndarray:
    """One matrix product for each tap. Padding is multiplied too, so that 0 * inf shows."""
    y = np.zeros(y_shape)
    filters = w.astype(np.float64).reshape(groups, -1, *w.shape[1:])
    images = max(1, _CHUNK * len(x) // max(x.size + y.size, 1))
    for first in range(0, len(x), images):
        # One zero after the end of each axis stands for all padding, however wide that is.
        ends = [(0, 0), (0, 0), *[(0, 1)] * len(stride)]
        source = np.pad(x[first : first + images].astype(np.float64), ends)
        target = y[first : first + images]
        for tap in np.ndindex(*w.shape[2:]):
            seen = source
            for axis, size in enumerate(x.shape[2:]):
                at = np.arange(y_shape[axis + 2]) * stride[axis]
                at += tap[axis] * dilation[axis] - padding[axis][0]
                seen = seen.take(np.where((at >= 0) & (at < size), at, size), axis + 2)
            weights = np.ascontiguousarray(filters[(..., *tap)])
            seen = seen.reshape(len(seen), groups, w.shape[1], -1)
            product = weights * seen if w.shape[1] == 1 else weights @ seen
            target += product.reshape(target.shape)
    return y

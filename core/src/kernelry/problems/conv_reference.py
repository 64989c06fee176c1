"""Convolution and its gradients by their definitions, in float64: what solvers are checked against.

Each is one matrix product for each tap. x's padding is multiplied too, so that 0 * inf shows.
"""

from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

import numpy as np

if TYPE_CHECKING:
    from kernelry.problems.conv import ConvProblem

_CHUNK = 1 << 21  # elements of x and y that are worked on at a time


def correlate(problem: "ConvProblem", x: np.ndarray, w: np.ndarray) -> np.ndarray:
    y, filters = np.zeros(problem.y), _by_group(problem, w)
    for images, tap, seen in _windows(problem, x):
        y[images] += _product(filters[tap], seen).reshape(y[images].shape)
    return y


def weight_gradient(problem: "ConvProblem", x: np.ndarray, dy: np.ndarray) -> np.ndarray:
    dw = _by_group(problem, np.zeros(problem.w))
    for images, tap, seen in _windows(problem, x):
        dw[tap] += (_matrices(problem, dy[images]) @ seen.mT).sum(axis=0)
    return dw.reshape(problem.w)


def data_gradient(problem: "ConvProblem", dy: np.ndarray, w: np.ndarray) -> np.ndarray:
    dx, filters = np.zeros(_with_spare(problem)), _by_group(problem, w)
    for images in _chunks(problem):
        matrices = _matrices(problem, dy[images])
        for tap, places in _taps(problem):
            terms = _product(filters[tap].mT, matrices).reshape(-1, problem.x[1], *problem.y[2:])
            reached: Any = (images, slice(None), *np.ix_(*places))
            dx[reached] += terms  # Only the spare places repeat.
    return dx[tuple(map(slice, problem.x))]


def _with_spare(problem: "ConvProblem") -> tuple[int, ...]:
    """x's shape with one more place on each axis, which stands for all padding, however wide."""
    return *problem.x[:2], *(size + 1 for size in problem.x[2:])


def _chunks(problem: "ConvProblem") -> Iterator[slice]:
    images = max(1, _CHUNK // int(np.prod(problem.x[1:]) + np.prod(problem.y[1:])))
    return (slice(first, first + images) for first in range(0, problem.x[0], images))


def _taps(problem: "ConvProblem") -> Iterator[tuple[Any, list[np.ndarray]]]:
    """Each tap as an index, and for each axis the place in x that each output reads with it."""
    for tap in np.ndindex(*problem.window):
        places = []
        for axis, size in enumerate(problem.x[2:]):
            at = np.arange(problem.y[axis + 2]) * problem.stride[axis]
            at += tap[axis] * problem.dilation[axis] - problem.padding[axis][0]
            places.append(np.where((at >= 0) & (at < size), at, size))
        yield (..., *tap), places


def _windows(problem: "ConvProblem", x: np.ndarray) -> Iterator[tuple[slice, Any, np.ndarray]]:
    """Some images, a tap, and what it reads of them."""
    for images in _chunks(problem):
        source = np.pad(x[images].astype(np.float64), [(0, 0)] * 2 + [(0, 1)] * problem.rank)
        for tap, places in _taps(problem):
            seen = source
            for axis, at in enumerate(places, 2):
                seen = seen.take(at, axis)
            yield images, tap, _matrices(problem, seen)


def _by_group(problem: "ConvProblem", w: np.ndarray) -> np.ndarray:
    return w.astype(np.float64).reshape(problem.groups, -1, *w.shape[1:])


def _matrices(problem: "ConvProblem", images: np.ndarray) -> np.ndarray:
    """As (image, group, channel, pixel)."""
    shape = len(images), problem.groups, images.shape[1] // problem.groups, -1
    return np.ascontiguousarray(images, np.float64).reshape(shape)


def _product(weights: np.ndarray, matrices: np.ndarray) -> np.ndarray:
    weights = np.ascontiguousarray(weights)
    return weights * matrices if weights.shape[-1] == 1 else weights @ matrices

"""Generates the matrices of F(m, r), m outputs of an r-tap filter, from interpolation points.

    y = outputs @ ((weights @ w) * (inputs @ x))

This is the Toom-Cook product of two polynomials, transposed. Its last point is infinity.
"""

import functools
import math
from fractions import Fraction

import attrs
import numpy as np

Matrix = tuple[tuple[Fraction, ...], ...]

# The positive points, by the size of the input tile. Each comes with its negative, as the two
# share half of their arithmetic, and tiles of even size have 0 too. These short fractions are near
# the points that give the least `amplification`.
_POINTS = {
    1: "",
    3: "1",
    4: "1",
    5: "3/8 5/4",
    6: "5/8 3/2",
    7: "1/4 7/8 7/4",
    8: "1/2 1 2",
    9: "1/4 3/4 9/8 2",
    10: "1/2 7/8 9/8 9/4",
    12: "3/8 3/4 1 11/8 5/2",
}
SIZES = tuple(size for size in _POINTS if size > 1)


def transposed(matrix: Matrix) -> Matrix:
    return tuple(zip(*matrix))


@attrs.frozen
class Transforms:
    inputs: Matrix
    weights: Matrix
    outputs: Matrix

    @functools.cached_property
    def amplification(self) -> float:
        """How many times a direct sum's rounding error the worst output has, on random data."""
        inputs, weights, outputs = (
            np.array(m, float) ** 2 for m in attrs.astuple(self, recurse=False)
        )
        return math.sqrt(max(outputs @ (inputs.sum(1) * weights.mean(1))))


def _with_roots(roots: list[Fraction], size: int) -> tuple[Fraction, ...]:
    """The coefficients, lowest first, of the product of all (x - root)."""
    coefficients = [Fraction(1)] + [Fraction(0)] * (size - 1)
    for root in roots:
        coefficients = [
            up - root * same for up, same in zip([Fraction(), *coefficients], coefficients)
        ]
    return tuple(coefficients)


def _evaluation(points: list[Fraction], count: int) -> list[list[Fraction]]:
    """Takes `count` coefficients to the values at the points; at infinity, to the highest one."""
    at_infinity = [Fraction(power == count - 1) for power in range(count)]
    return [*([point**power for power in range(count)] for point in points), at_infinity]


@functools.cache
def transforms(outputs: int, taps: int, gradient: bool = False) -> Transforms:
    """For a `gradient`, those of F(taps, outputs): dy is its filter, and dw its output."""
    if gradient:
        forward = transforms(outputs, taps)
        return Transforms(forward.inputs, transposed(forward.outputs), transposed(forward.weights))
    size = outputs + taps - 1
    points = [Fraction(0)] * (1 - size % 2)
    points += [sign * Fraction(point) for point in _POINTS[size].split() for sign in (1, -1)]
    others = [[other for other in points if other != point] for point in points]
    # Lagrange's denominators go to the weights, which are transformed least often.
    scales = [math.prod(point - other for other in rest) for point, rest in zip(points, others)]
    weights = zip(_evaluation(points, taps), [*scales, 1])
    return Transforms(
        tuple(_with_roots(roots, size) for roots in [*others, points]),
        tuple(tuple(value / scale for value in row) for row, scale in weights),
        transposed(tuple(map(tuple, _evaluation(points, outputs)))),
    )

"""Generates the matrices of F(m, r), m outputs of an r-tap filter, from interpolation points.

    y = outputs @ ((weights @ w) * (inputs @ x))

This is the Toom-Cook product of two polynomials, transposed. Its last point is infinity.
"""

import functools
import math
from fractions import Fraction

import attrs

Matrix = tuple[tuple[Fraction, ...], ...]

# The finite points, by the size of the input tile. Points near 1 that come with their reciprocals
# round least, and with their negatives they share half of their arithmetic.
_POINTS = {
    1: "",
    2: "0",
    3: "1 -1",
    4: "0 1 -1",
    5: "0 1 -1 1/2",
    6: "0 5/8 -5/8 3/2 -3/2",
    7: "0 1 -1 1/2 -1/2 2",
    8: "0 1 -1 1/2 -1/2 2 -2",
}
LARGEST_INPUT_TILE = max(_POINTS)


@attrs.frozen
class Transforms:
    inputs: Matrix
    weights: Matrix
    outputs: Matrix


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
def transforms(outputs: int, taps: int) -> Transforms:
    size = outputs + taps - 1
    points = [Fraction(point) for point in _POINTS[size].split()]
    others = [[other for other in points if other != point] for point in points]
    # Lagrange's denominators go to the weights, which are transformed least often.
    scales = [math.prod(point - other for other in rest) for point, rest in zip(points, others)]
    weights = zip(_evaluation(points, taps), [*scales, 1])
    return Transforms(
        tuple(_with_roots(roots, size) for roots in [*others, points]),
        tuple(tuple(value / scale for value in row) for row, scale in weights),
        tuple(zip(*_evaluation(points, outputs))),
    )

"""Polynomials, which are fitted to Python functions when a kernel is compiled."""

import functools
from collections.abc import Callable, Sequence

import numpy as np

from kernelry.simd.values import Operand, Value, fma

Real = Callable[[float], float]

_NODES = np.polynomial.chebyshev.chebpts1(96)


@functools.cache
def fit(
    function: Real, low: float, high: float, degree: int, origin: float, weight: Real | None = None
) -> list[float]:
    """Coefficients, highest first, of a polynomial in the distance from `origin`.

    `weight` says how much an error counts at each place; by default all count alike.
    """
    places = low + (high - low) * (_NODES + 1) / 2
    values = np.array([function(place) for place in places])
    weights = weight and np.array([weight(place) for place in places])
    at, domain = places - origin, (low - origin, high - origin)
    series = np.polynomial.Chebyshev.fit(at, values, degree, domain, w=weights)
    # A second round takes out the first one's rounding errors, which float64 would show.
    series += np.polynomial.Chebyshev.fit(at, values - series(at), degree, domain, w=weights)
    return series.convert(kind=np.polynomial.Polynomial).coef[::-1].tolist()


def horner(coefficients: Sequence[Operand], x: Value) -> Value:
    first, second, *rest = coefficients
    return functools.reduce(lambda total, term: fma(total, x, term), rest, fma(first, x, second))


def approximate(
    function: Real,
    x: Value,
    interval: tuple[float, float],
    degrees: tuple[int, int],
    weight: Real | None = None,
) -> Value:
    """The function on that interval, by a polynomial of float32's or float64's degree."""
    low, high = interval
    origin = 0 if low <= 0 <= high else (low + high) / 2
    degree = degrees[x.dtype == "float64"]
    return horner(fit(function, low, high, degree, origin, weight), x - origin)

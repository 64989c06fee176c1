"""Polynomials, which are fitted to Python functions when a kernel is compiled."""

import contextlib
import functools
from collections.abc import Callable, Sequence
from contextvars import ContextVar

import numpy as np

from kernelry.simd.emitter import setting
from kernelry.simd.values import Operand, Value, fma, unify

Real = Callable[[float], float]

Degrees = tuple[int, int, int]
"""For results in half precision, in float32 and in float64."""

_NODES = np.polynomial.chebyshev.chebpts1(96)
_LONGEST_CHAIN = 12
_COARSE = ContextVar("coarse", default=False)


def for_results_in(dtype: str) -> contextlib.AbstractContextManager[None]:
    """Within this, results that are to be rounded to 16 bits are computed to about 12."""
    return setting(_COARSE, dtype in ("float16", "bfloat16"))


def degree_for(x: Value, degrees: Degrees) -> int:
    return degrees[2 if x.dtype == "float64" else 0 if _COARSE.get() else 1]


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
    """Highest first. A long chain would keep the processor waiting, so it is cut in two."""
    if len(coefficients) > _LONGEST_CHAIN:
        odd, even = (horner(coefficients[::-1][start::2][::-1], x * x) for start in (1, 0))
        return fma(odd, x, even)
    first, *rest = coefficients
    return functools.reduce(lambda total, term: fma(total, x, term), rest, unify(first, x)[0])


def approximate(
    function: Real,
    x: Value,
    interval: tuple[float, float],
    degrees: Degrees,
    weight: Real | None = None,
) -> Value:
    """The function on that interval."""
    low, high = interval
    origin = 0 if low <= 0 <= high else (low + high) / 2
    return horner(fit(function, low, high, degree_for(x, degrees), origin, weight), x - origin)

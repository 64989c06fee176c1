"""Vector maths, good to a few units in the last place in float32 and float64, tails included.

The polynomials are fitted to the standard library's functions when a kernel is compiled.
"""

import functools
import math
from collections.abc import Callable

import numpy as np

from kernelry.simd.values import Value, fma, maximum, minimum, select

_LN2_HIGH = 0.693359375  # So few bits that its multiples are exact.
_LN2_LOW = -2.1219444005469058277e-4
_ERFC_SHIFT = 2.5


@functools.cache
def _fit(function: Callable[[float], float], low: float, high: float, degree: int) -> list[float]:
    """Coefficients, highest first, of a polynomial in the distance from the interval's middle."""
    middle, radius = (low + high) / 2, (high - low) / 2
    sample = np.vectorize(lambda at: function(middle + at))
    series = np.polynomial.Chebyshev.interpolate(sample, degree, domain=(-radius, radius))
    return series.convert(kind=np.polynomial.Polynomial).coef[::-1].tolist()


def _approximate(
    function: Callable[[float], float], x: Value, low: float, high: float, degrees: tuple[int, int]
) -> Value:
    """The function on [low, high], by a polynomial of float32's or float64's degree."""
    first, *rest = _fit(function, low, high, degrees[x.dtype == "float64"])
    at, total = x - (low + high) / 2, x.like(first)
    for coefficient in rest:
        total = fma(total, at, coefficient)
    return total


def _exp_remainder(r: float) -> float:
    return sum(r**n / math.factorial(n + 2) for n in range(20))  # (e^r - 1 - r) / r^2


def _exp_parts(x: Value) -> tuple[Value, Value]:
    """2^n and e^r - 1, where x = n ln 2 + r. For x <= 0; 2^n is 0 where it would be subnormal."""
    info = np.finfo(x.dtype)
    bias, ints = info.maxexp - 1, f"int{info.bits}"
    x = maximum(x, -bias * math.log(2))
    # Adding a large number rounds to a whole one, and leaves it in the low bits.
    shifter = 1.5 * 2.0**info.nmant + bias
    shifted = fma(x, 1 / math.log(2), shifter)
    n = shifted - shifter
    r = fma(n, -_LN2_LOW, fma(n, -_LN2_HIGH, x))
    power = (shifted.view(ints) << info.nmant).view(x.dtype)
    return power, fma(_approximate(_exp_remainder, r, -0.35, 0.35, (4, 10)), r * r, r)


def exp_of_negative(x: Value) -> Value:
    power, excess = _exp_parts(x)
    return fma(power, excess, power)


def expm1_of_negative(x: Value) -> Value:
    power, excess = _exp_parts(x)
    return fma(power, excess, power - 1)


def _atanh_ratio(square: float) -> float:
    return sum(square**n / (2 * n + 1) for n in range(24))  # atanh(s) / s


def log1p_of_fraction(x: Value) -> Value:
    """For x from 0 to 1."""
    s = x / (x + 2)
    return 2 * s * _approximate(_atanh_ratio, s * s, 0, 1 / 9, (4, 10))


def sigmoid(x: Value) -> Value:
    small = exp_of_negative(-abs(x))
    return select(x < 0, small, 1) / (1 + small)


def tanh(x: Value) -> Value:
    excess = expm1_of_negative(-2 * abs(x))
    magnitude = -excess / (excess + 2)
    return select(x < 0, -magnitude, magnitude)


def _scaled_tail(t: float) -> float:
    """The normal distribution's tail beyond z, over exp(-z^2 / 2) and t = shift / (shift + z)."""
    z = _ERFC_SHIFT / t - _ERFC_SHIFT
    if z < 2:
        return math.erfc(z / math.sqrt(2)) * math.exp(z * z / 2) / (2 * t)
    fraction = z  # Laplace's continued fraction: the product above would lose z^2 ulps.
    for term in range(200, 0, -1):
        fraction = z + term / fraction
    return 1 / (math.sqrt(2 * math.pi) * fraction * t)


def normal_cdf(x: Value) -> Value:
    """(1 + erf(x / sqrt 2)) / 2, without the cancellation below zero."""
    farthest = 37.0 if x.dtype == "float64" else 13.5
    z = minimum(abs(x), 40.0)
    t = _ERFC_SHIFT / (z + _ERFC_SHIFT)
    ratio = _approximate(_scaled_tail, t, _ERFC_SHIFT / (_ERFC_SHIFT + farthest), 1, (9, 24))
    tail = exp_of_negative(-0.5 * z * z) * t * ratio
    return select(x < 0, tail, 1 - tail)

"""The normal distribution, and the error function."""

import functools
import math

from kernelry.simd.maths import avx512
from kernelry.simd.maths.exponentials import gaussian
from kernelry.simd.maths.floats import copysign, format_of
from kernelry.simd.maths.polynomials import approximate, degree_for, fit, horner
from kernelry.simd.values import Value, minimum, select

_PEAK = 1 / math.sqrt(2 * math.pi)
_SHIFT = 2.5
_HEADROOM = 2.0**16  # It keeps the last pieces' factors from being subnormal.


def normal_density(x: Value) -> Value:
    return _PEAK * gaussian(x)


def _scaled_tail(z: float) -> float:
    """The tail beyond z, over e^(-z^2 / 2)."""
    if z < 1:
        return math.erfc(z / math.sqrt(2)) * math.exp(z * z / 2) / 2
    fraction = z  # Laplace's continued fraction: the product above would lose z^2 ulps.
    for term in range(500, 0, -1):
        fraction = z + term / fraction
    return _PEAK / fraction


def _flattened_tail(t: float) -> float:
    """Nearly constant in t = 1 / (z + shift)."""
    return _scaled_tail(1 / t - _SHIFT) / t


def _log2_of_ratio(middle: float, z: float) -> float:
    """That of the tail beyond z to the tail beyond `middle`."""
    return math.log2(math.erfc(z / math.sqrt(2)) / math.erfc(middle / math.sqrt(2)))


@functools.cache
def _pieces(degree: int) -> list[tuple[float, ...]]:
    """For z near each multiple of 1/2, the tail as a factor times 2^(d P(d)), with d the distance.

    The first table has the factors, and the others have the coefficients of P.
    """
    rows = []
    for middle in (piece / 2 for piece in range(avx512.TABLE)):
        ratio = functools.partial(_log2_of_ratio, middle)
        *slopes, offset = fit(ratio, max(middle - 0.25, 0), middle + 0.25, degree, middle)
        rows.append((_HEADROOM * 2**offset * math.erfc(middle / math.sqrt(2)) / 2, *slopes))
    return list(zip(*rows))


def _scaled_exp2(fraction: float) -> float:
    return 2**fraction / _HEADROOM


def _tail_by_pieces(z: Value) -> Value:
    """It takes half the multiplications, and no division."""
    piece = z + 2.0 ** (format_of(z).nmant - 1)  # The low bits count halves.
    tables = _pieces(degree_for(z, (2, 4, 4)))
    factor, *slopes = (avx512.look_up(table, piece) for table in tables)
    distance = avx512.beyond_nearest_half(z)
    exponent = distance * horner(slopes, distance)
    fraction = approximate(_scaled_exp2, avx512.beyond_floor(exponent), (0, 1), (3, 5, 5))
    return factor * avx512.times_two_to_floor(fraction, exponent)


def normal_tail(x: Value) -> tuple[Value, Value]:
    """The probability of a value above |x|; and |x|, limited to where that has become zero."""
    farthest = 38.0 if x.dtype == "float64" else 15.0
    z = minimum(abs(x), farthest)
    if avx512.serves(z):
        return _tail_by_pieces(z), z
    t, interval = 1 / (z + _SHIFT), (1 / (farthest + _SHIFT), 1 / _SHIFT)
    return gaussian(z) * (t * approximate(_flattened_tail, t, interval, (5, 9, 24))), z


def _erf_series(square: float) -> float:
    """erf(x) / x."""
    terms = ((-square) ** n / (math.factorial(n) * (2 * n + 1)) for n in range(24))
    return 2 / math.sqrt(math.pi) * math.fsum(terms)


def erf(x: Value) -> Value:
    near = x * approximate(_erf_series, x * x, (0, 0.77), (3, 5, 11))
    far = 1 - 2 * normal_tail(x * math.sqrt(2))[0]
    return select(abs(x) < 0.875, near, copysign(far, x))


def erf_slope(x: Value) -> Value:
    return 2 / math.sqrt(math.pi) * gaussian(x, 1)

"""Logarithms and powers. Each writes x as 2^n (1 + f), with a whole n and a small f."""

import math

from kernelry.simd.control import Variable, branch, when
from kernelry.simd.maths.exponentials import LN2, LN2_HIGH, LN2_LOW, exp_of_product
from kernelry.simd.maths.floats import (
    bits_of,
    copysign,
    first_lane,
    format_of,
    fused,
    round_to_even,
    sqrt,
)
from kernelry.simd.maths.polynomials import Degrees, approximate
from kernelry.simd.values import Operand, Value, fma, select, unify

_SQUARES = 0, 0.0295  # of s = f / (f + 2), where 1 + f is from sqrt(1/2) to sqrt(2)


def _split(x: Value) -> tuple[Value, Value]:
    """n and f, for a normal, positive x."""
    digits = format_of(x).nmant
    n = (bits_of(x) - bits_of(x.like(math.sqrt(0.5)))) >> digits
    return n.to("int32").to(x.dtype), (bits_of(x) - (n << digits)).view(x.dtype) - 1


def _split_any(x: Value) -> tuple[Value, Value]:
    """Also for a subnormal x."""
    small, digits = x < float(format_of(x).tiny), format_of(x).nmant
    n, f = _split(x * select(small, x.like(2**digits), 1))
    return select(small, n - digits, n), f


def _atanh_series(square: float) -> float:
    """log(1 + f) = 2 atanh(s) = 2 s + s^3 times this."""
    return math.fsum(2 * square**n / (2 * n + 3) for n in range(24))


def _small_log1p(
    f: Value, squares: tuple[float, float] = _SQUARES, degrees: Degrees = (0, 2, 6)
) -> Value:
    s = f / (f + 2)
    series = approximate(_atanh_series, s * s, squares, degrees, abs)
    return fma(s, fma(s * s, series, -f), f)  # 2 s = f - s f, and f has no rounding error.


def _or_limit(x: Value, logarithm: Value) -> Value:
    """That logarithm of x if x is positive and finite."""
    limit = select(x < 0, math.nan, select(x == 0, -math.inf, x))
    return select((x > 0) & (x < math.inf), logarithm, limit)


def log(x: Value) -> Value:
    n, f = _split_any(x)
    return _or_limit(x, fma(n, LN2, _small_log1p(f)))


def log1p(x: Value) -> Value:
    rounded = 1 + x
    n, f = _split(rounded)
    lost = (x - (rounded - 1)) / rounded
    return select(x == 0, x, _or_limit(rounded, fma(n, LN2, _small_log1p(f) + lost)))


def log1p_of_fraction(x: Value) -> Value:
    """Quicker than `log1p`, for x from 0 to 1."""
    return _small_log1p(x, (0, 1 / 9), (1, 3, 9))


def _long_log(x: Value) -> tuple[Value, Value]:
    """The logarithm, and most of its rounding error."""
    n, f = _split_any(x)
    inverse = 1 / (f + 2)
    s = f / (f + 2)
    s_error = fused(-s, f, f - 2 * s) * inverse
    square = s * s
    series = s * square * approximate(_atanh_series, square, _SQUARES, (3, 3, 7), abs)
    high = fma(n, LN2_HIGH, 2 * s)
    low = fma(n, LN2_HIGH, -high) + 2 * s
    low += fma(n, LN2_LOW, fma(s_error, fma(square, 2, 2), series))
    total = high + low
    return _or_limit(x, total), (high - total) + low


def _is_whole(x: Value) -> Value:
    return round_to_even(x) == x


def _any_power(x: Value, exponent: Value) -> Value:
    logarithm, error = _long_log(abs(x))
    magnitude = exp_of_product(exponent, logarithm, exponent * error)
    magnitude = select(abs(x) == 1, 1, magnitude)  # Even to an infinite power.
    signed = select(_is_whole(exponent / 2), magnitude, copysign(magnitude, x))
    undefined = (x < 0) & (x > -math.inf)
    return select(_is_whole(exponent), signed, select(undefined, math.nan, magnitude))


def _small_power(x: Value, halves: Value) -> Value:
    """x^(halves / 2), for a whole number of halves from -7 to 7."""
    count, product = abs(halves).to("int32"), Variable(x.like(1))
    with when(count & 1 != 0):
        product.value = select(x == -math.inf, math.inf, abs(sqrt(x)))
    base = select(count & 1 != 0, abs(x), x)
    with when(count & 2 != 0):
        product.value *= base
    with when(count & 4 != 0):
        product.value *= base * base
    with when(halves < 0):
        product.value = 1 / product.value
    return product.value


def power(x: Value, exponent: Operand) -> Value:
    """For one exponent in all lanes. Beyond 200, the error may grow by an ulp for each 100 more."""
    exponent, result = first_lane(unify(exponent, x)[0]), Variable(x)
    for small in branch(_is_whole(2 * exponent) & (abs(exponent) < 4)):
        result.value = _small_power(x, 2 * exponent) if small else _any_power(x, exponent)
    return result.value

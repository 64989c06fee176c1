"""The exponential and its kin. Each writes e^x as 2^n e^r, with a whole n and a small r."""

import math

from kernelry.simd.maths.floats import bias_of, bits_of, clamp, copysign, format_of, fused
from kernelry.simd.maths.polynomials import approximate
from kernelry.simd.values import Value, fma, maximum, select

LN2 = math.log(2)
LN2_HIGH = 0.693359375  # So few bits that its multiples are exact.
LN2_LOW = -2.1219444005469058277e-4

_REMAINDERS = -0.347, 0.347


def _nearest_power(x: Value, factor: float = 1, halved: Value | None = None) -> tuple[Value, Value]:
    """n and 2^n for e^(factor x), or half of 2^n in the lanes `halved`.

    The power may be one step outside the normal numbers, and is then zero or infinite.
    """
    digits = format_of(x).nmant
    # Adding a large number rounds to a whole one, and leaves it in the low bits.
    shifter = 1.5 * 2.0**digits + bias_of(x)
    shifted = fma(x, factor / LN2, shifter)
    exponent = shifted if halved is None else select(halved, shifted - 1, shifted)
    return shifted - shifter, (bits_of(exponent) << digits).view(x.dtype)


def _split(x: Value, halved: Value | None = None) -> tuple[Value, Value]:
    """2^n and r."""
    n, power = _nearest_power(x, halved=halved)
    return power, fma(n, -LN2_LOW, fma(n, -LN2_HIGH, x))


def _exp_series(r: float, start: int = 1) -> float:
    """The series of e^r from the term r^start on, divided by r^start."""
    return math.fsum(r**n / math.factorial(n + start) for n in range(20))


def _expm1_series(r: float) -> float:
    return _exp_series(r, 2)


def _effect_on_exp(r: float) -> float:
    return abs(r) / math.exp(r)


def _small_exp(r: Value) -> Value:
    return fma(approximate(_exp_series, r, _REMAINDERS, (2, 4, 10), _effect_on_exp), r, 1)


def _small_expm1(r: Value) -> Value:
    return fma(approximate(_expm1_series, r, _REMAINDERS, (2, 4, 10), abs), r * r, r)


def _lowest(x: Value) -> float:
    return -bias_of(x) * LN2


def _within_range(x: Value) -> Value:
    """Up to where e^x has overflowed. 2^n does so sooner, which is why large ones are halved."""
    return clamp(x, _lowest(x), (bias_of(x) + 1.25) * LN2)


def exp_of_negative(x: Value) -> Value:
    """Quicker than `exp`, and right for any x up to 88."""
    power, r = _split(maximum(x, _lowest(x)))
    return power * _small_exp(r)


def exp(x: Value) -> Value:
    power, r = _split(_within_range(x), halved := x > 1)
    result = power * _small_exp(r)
    return select(halved, result + result, result)


def exp_of_product(a: Value, b: Value, rest: Value) -> Value:
    """e^(a b + rest) for a tiny rest. Rounding a b first would cost as many ulps as it is large."""
    rounded = a * b
    inside = _within_range(rounded)
    n, power = _nearest_power(inside, halved=(halved := rounded > 1))
    r = fma(n, -LN2_LOW, fused(a, b, n * -LN2_HIGH)) + rest
    clamped = (inside < rounded) | (inside > rounded)  # The power alone then decides the result.
    result = power * _small_exp(select(clamped, 0, r))
    return select(halved, result + result, result)


def gaussian(x: Value, rate: float = 0.5) -> Value:
    """e^(-rate x^2), without the error of a rounded square if the rate is a power of two."""
    farthest = math.sqrt(-_lowest(x) / rate)
    x = clamp(x, -farthest, farthest)
    n, power = _nearest_power(x * x, -rate)
    return power * _small_exp(fma(n, -LN2_LOW, fma(x, -rate * x, n * -LN2_HIGH)))


def expm1_of_negative(x: Value) -> Value:
    power, r = _split(maximum(x, _lowest(x)))
    return fma(power, _small_expm1(r), power - 1)


def expm1(x: Value) -> Value:
    power, r = _split(_within_range(x), halved := x > 50)
    result = fma(power, _small_expm1(r), power - 1)
    return copysign(select(halved, result + result, result), x)


def sigmoid_denominator(x: Value) -> Value:
    """1 + e^-x, which may be infinite as soon as its inverse is subnormal."""
    power, r = _split(-clamp(x, _lowest(x) - LN2, -_lowest(x)))
    return fma(power, _small_exp(r), 1)


def sigmoid(x: Value) -> Value:
    return 1 / sigmoid_denominator(x)


def _tanh_series(square: float) -> float:
    """(tanh(h) / h - 1) / h^2, by Lambert's continued fraction."""
    fraction = 23.0
    for odd in range(21, 1, -2):
        fraction = odd + square / fraction
    return -1 / (fraction + square)


def tanh(x: Value) -> Value:
    """With e^2x = 2^n (1 + t) / (1 - t), where t = tanh(r / 2) needs few terms."""
    x = clamp(x, -20, 20)
    n, power = _nearest_power(x, 2)
    h = fma(n, -LN2 / 2, x)  # Its error grows with n, but the result's slope shrinks faster.
    square = h * h
    t = h * fma(approximate(_tanh_series, square, (0, 0.0301), (0, 1, 5), abs), square, 1)
    above, below = 1 + power, 1 - power
    return fma(above, t, -below) / fma(-below, t, above)

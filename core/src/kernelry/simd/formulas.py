"""The staged twins of `problems.formulas`. NaN stays NaN, and infinities give the limits.

Parameters are values of x's type. What is computed from them alone leaves the loops.

Far in a tail, a formula of several functions is as good as its exponential: swish and mish are zero
once that is subnormal, and gelu_tanh magnifies the rounding of its cubic by the cubic's size.
"""

import math
from collections.abc import Callable
from typing import NamedTuple

from kernelry.problems.formulas import GELU_CUBIC, GELU_SCALE
from kernelry.simd import maths
from kernelry.simd.maths import clamp
from kernelry.simd.values import Value, fma, maximum, minimum, select

Staged = Callable[..., Value]

_FAR = 1000.0  # Exponentials have vanished here, and multiplying them by an infinity gives NaN.


class Formula(NamedTuple):
    value: Staged
    gradient: Staged
    from_result: Staged | None = None


def _hardsigmoid(x: Value, alpha: Value, beta: Value) -> Value:
    return clamp(fma(x, alpha, beta), 0, 1)


def _hardsigmoid_gradient(x: Value, dy: Value, alpha: Value, beta: Value) -> Value:
    return select((alpha * x > -beta) & (alpha * x < 1 - beta), alpha * dy, 0)


def _hardswish(x: Value, alpha: Value, beta: Value) -> Value:
    gate = _hardsigmoid(x, alpha, beta)
    return select(gate == 0, 0, x * gate)


def _hardswish_gradient(x: Value, dy: Value, alpha: Value, beta: Value) -> Value:
    above = select(alpha * x >= 1 - beta, dy, dy * fma(2 * alpha, x, beta))
    return select(alpha * x <= -beta, 0, above)


def _sigmoid_and_slope(x: Value) -> tuple[Value, Value]:
    small = maths.exp_of_negative(-abs(x))
    upper = 1 / (1 + small)
    lower = small * upper
    return select(x < 0, lower, upper), lower * upper


def _swish(x: Value, inner: Value) -> Value:
    """x sigmoid(inner)."""
    denominator = maths.sigmoid_denominator(inner)
    return select(denominator == math.inf, 0, x / denominator)


def _swish_slope(inner: Value, stretch: Value) -> Value:
    """`stretch` is x times the slope of `inner`."""
    gate, slope = _sigmoid_and_slope(inner)
    return fma(clamp(stretch, -3 * _FAR, 3 * _FAR), slope, gate)


def _gelu_cubic(x: Value, weight: float = 1) -> Value:
    return x * fma(x * x, weight * GELU_SCALE * GELU_CUBIC, GELU_SCALE)


def _gelu(x: Value) -> Value:
    tail, distance = maths.normal_tail(x)
    return fma(-distance, tail, maximum(x, 0))


def _gelu_gradient(x: Value, dy: Value) -> Value:
    tail, distance = maths.normal_tail(x)
    left = fma(-distance, maths.normal_density(distance), tail)
    return dy * select(x < 0, left, 1 - left)


def _softplus(x: Value, beta: Value, threshold: Value) -> Value:
    inner = beta * x
    smooth = maximum(inner, 0) + maths.log1p_of_fraction(maths.exp_of_negative(-abs(inner)))
    return select(inner > minimum(threshold, _FAR), x, smooth * (1 / beta))


def _mish_parts(x: Value) -> tuple[Value, Value, Value]:
    """x within the range where the gate changes, e^x, and n: the gate is n / (n + 2)."""
    x = clamp(x, -_FAR, 22)
    power = maths.exp_of_negative(x)
    return x, power, power * (power + 2)


def _mish(x: Value) -> Value:
    n = _mish_parts(x)[2]
    return maximum(x, -_FAR) * (n / (n + 2))


def _mish_gradient(x: Value, dy: Value) -> Value:
    x, power, n = _mish_parts(x)
    inverse = 1 / (n + 2)
    return dy * (fma(4 * x * inverse, fma(power, power, power), n) * inverse)


def _tanh_from_result(y: Value, dy: Value, alpha: Value, beta: Value) -> Value:
    return dy * ((beta - y) * (beta + y) * select(beta == 0, 0, alpha / beta))


def _sign(x: Value) -> Value:
    return select(x > 0, 1, select(x < 0, -1, x))


def _power_slope(x: Value, exponent: Value) -> Value:
    return select(exponent == 0, 0, exponent * maths.power(x, exponent - 1))


def _cut_power(x: Value, alpha: Value, beta: Value, gamma: Value, eps: Value) -> Value:
    base = fma(beta, x, alpha)
    return select(base <= eps, 0, maths.power(base, gamma))


def _cut_power_gradient(
    x: Value, dy: Value, alpha: Value, beta: Value, gamma: Value, eps: Value
) -> Value:
    base = fma(beta, x, alpha)
    return select(base <= eps, 0, dy * (beta * _power_slope(base, gamma)))


def _by_sign(value: Staged, gradient: Staged) -> Formula:
    return Formula(value, gradient, gradient)


FORMULAS = {
    "identity": _by_sign(lambda x: x, lambda x, dy: dy),
    "linear": _by_sign(fma, lambda x, dy, a, b: a * dy),
    "relu": _by_sign(lambda x: maximum(x, 0), lambda x, dy: select(x <= 0, 0, dy)),
    "leaky_relu": _by_sign(
        lambda x, slope: select(x < 0, slope * x, x),
        lambda x, dy, slope: select(x > 0, dy, slope * dy),
    ),
    "hardtanh": _by_sign(clamp, lambda x, dy, low, high: select((x <= low) | (x >= high), 0, dy)),
    "clip": Formula(clamp, lambda x, dy, low, high: select((x <= low) | (x > high), 0, dy)),
    "hardsigmoid": Formula(_hardsigmoid, _hardsigmoid_gradient),
    "hardswish": Formula(_hardswish, _hardswish_gradient),
    "elu": Formula(
        lambda x, a: select(x < 0, a * maths.expm1_of_negative(x), x),
        lambda x, dy, a: select(x > 0, dy, dy * (a * maths.exp_of_negative(x))),
        lambda y, dy, a: select(y > 0, dy, dy * (y + a)),
    ),
    "sigmoid": Formula(
        maths.sigmoid,
        lambda x, dy: dy * _sigmoid_and_slope(x)[1],
        lambda y, dy: dy * (y * (1 - y)),
    ),
    "tanh": Formula(
        lambda x, a, b: b * maths.tanh(a * x),
        lambda x, dy, a, b: dy * (4 * a * b * _sigmoid_and_slope(2 * a * x)[1]),
        _tanh_from_result,
    ),
    "softplus": Formula(
        _softplus, lambda x, dy, b, limit: select(b * x > limit, dy, dy * maths.sigmoid(b * x))
    ),
    "swish": Formula(
        lambda x, a: _swish(x, a * x), lambda x, dy, a: dy * _swish_slope(a * x, a * x)
    ),
    "mish": Formula(_mish, _mish_gradient),
    "gelu": Formula(_gelu, _gelu_gradient),
    "gelu_tanh": Formula(
        lambda x: _swish(x, _gelu_cubic(x)),
        lambda x, dy: dy * _swish_slope(_gelu_cubic(x), _gelu_cubic(x, 3)),
    ),
    "erf": Formula(maths.erf, lambda x, dy: dy * maths.erf_slope(x)),
    "abs": Formula(abs, lambda x, dy: dy * _sign(x)),
    "round": _by_sign(maths.round_to_even, lambda x, dy: dy.like(0)),
    "square": Formula(lambda x: x * x, lambda x, dy: dy * (2 * x)),
    "exp": Formula(maths.exp, lambda x, dy: dy * maths.exp(x), lambda y, dy: dy * y),
    "expm1": Formula(maths.expm1, lambda x, dy: dy * maths.exp(x), lambda y, dy: dy * (y + 1)),
    "log": Formula(maths.log, lambda x, dy: dy / x),
    "log1p": Formula(maths.log1p, lambda x, dy: dy / (1 + x)),
    "sqrt": Formula(maths.sqrt, lambda x, dy: dy / (2 * maths.sqrt(x)), lambda y, dy: dy / (2 * y)),
    "pow": Formula(
        lambda x, exponent, scale: scale * maths.power(x, exponent),
        lambda x, dy, exponent, scale: dy * (scale * _power_slope(x, exponent)),
    ),
    "power": Formula(_cut_power, _cut_power_gradient),
}

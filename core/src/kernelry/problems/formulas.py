"""Element-wise functions and their gradients, as references in float64.

`kernelry.simd.formulas` has the same ones for kernels. Parameters follow the arrays.
"""

import math
from collections.abc import Callable

import attrs
import numpy as np

Reference = Callable[..., np.ndarray]

GELU_SCALE, GELU_CUBIC = 2 * math.sqrt(2 / math.pi), 0.044715
"""The approximate GELU is x sigmoid(scale (x + cubic x^3))."""


@attrs.frozen
class Formula:
    value: Reference
    """Of x."""

    gradient: Reference
    """Of x and dy."""

    from_result: Reference | None = None
    """The gradient again, of y and dy."""

    positive: bool = False
    """Whether it may be undefined below zero."""


def _each(function: Callable[[float], float], x: np.ndarray) -> np.ndarray:
    return np.fromiter(map(function, np.ravel(x)), np.float64, np.size(x)).reshape(np.shape(x))


def _gated(x: np.ndarray, gate: np.ndarray) -> np.ndarray:
    return np.where(gate == 0, 0, x) * gate  # The limit at an infinite x is 0, not NaN.


def _sigmoid(x: np.ndarray) -> np.ndarray:
    small = np.exp(-abs(x))
    return np.where(x < 0, small, 1) / (1 + small)


def _bell(x: np.ndarray) -> np.ndarray:
    """The slope of the sigmoid."""
    return _sigmoid(x) * _sigmoid(-x)


def _softplus(x: np.ndarray, beta: float = 1, threshold: float = math.inf) -> np.ndarray:
    return np.where(beta * x > threshold, x, np.logaddexp(0, beta * x) / beta)


def _hardsigmoid(x: np.ndarray, alpha: float, beta: float) -> np.ndarray:
    return np.clip(alpha * x + beta, 0, 1)


def _on_ramp(x: np.ndarray, alpha: float, beta: float) -> np.ndarray:
    return (alpha * x > -beta) & (alpha * x < 1 - beta)


def _hardswish_gradient(x: np.ndarray, dy: np.ndarray, alpha: float, beta: float) -> np.ndarray:
    above = np.where(alpha * x >= 1 - beta, dy, dy * (2 * alpha * x + beta))
    return np.where(alpha * x <= -beta, 0, above)


def _normal_cdf(x: np.ndarray) -> np.ndarray:
    return _each(math.erfc, -x / math.sqrt(2)) / 2


def _gelu_gradient(x: np.ndarray, dy: np.ndarray) -> np.ndarray:
    return dy * (_normal_cdf(x) + _gated(x, np.exp(-x * x / 2)) / math.sqrt(2 * math.pi))


def _gelu_cubic(x: np.ndarray, weight: float = 1) -> np.ndarray:
    return GELU_SCALE * (x + weight * GELU_CUBIC * x**3)


def _gelu_tanh_gradient(x: np.ndarray, dy: np.ndarray) -> np.ndarray:
    return dy * (_sigmoid(_gelu_cubic(x)) + _gated(_gelu_cubic(x, 3), _bell(_gelu_cubic(x))))


def _mish_gradient(x: np.ndarray, dy: np.ndarray) -> np.ndarray:
    return dy * (np.tanh(_softplus(x)) + _gated(x, 4 * _bell(2 * _softplus(x)) * _sigmoid(x)))


def _power_slope(x: np.ndarray, exponent: float) -> np.ndarray:
    return exponent * np.power(x, exponent - 1) if exponent else np.zeros_like(x)


def _by_sign(value: Reference, gradient: Reference) -> Formula:
    """For a function whose y says as much about the slope as its x does."""
    return Formula(value, gradient, gradient)


FORMULAS = {
    "identity": _by_sign(lambda x: x, lambda x, dy: dy),
    "linear": _by_sign(lambda x, a, b: a * x + b, lambda x, dy, a, b: a * dy),
    "relu": _by_sign(lambda x: np.maximum(x, 0), lambda x, dy: np.where(x <= 0, 0, dy)),
    "leaky_relu": _by_sign(
        lambda x, slope: np.where(x < 0, slope * x, x),
        lambda x, dy, slope: np.where(x > 0, dy, slope * dy),
    ),
    "hardtanh": _by_sign(
        np.clip, lambda x, dy, low, high: np.where((x <= low) | (x >= high), 0, dy)
    ),
    "clip": Formula(np.clip, lambda x, dy, low, high: np.where((x <= low) | (x > high), 0, dy)),
    "hardsigmoid": Formula(
        _hardsigmoid, lambda x, dy, a, b: np.where(_on_ramp(x, a, b), a * dy, 0)
    ),
    "hardswish": Formula(lambda x, a, b: _gated(x, _hardsigmoid(x, a, b)), _hardswish_gradient),
    "elu": Formula(
        lambda x, a: np.where(x > 0, x, a * np.expm1(np.minimum(x, 0))),
        lambda x, dy, a: np.where(x > 0, dy, dy * a * np.exp(x)),
        lambda y, dy, a: np.where(y > 0, dy, dy * (y + a)),
    ),
    "sigmoid": Formula(_sigmoid, lambda x, dy: dy * _bell(x), lambda y, dy: dy * (y * (1 - y))),
    "tanh": Formula(
        lambda x, a, b: b * np.tanh(a * x),
        lambda x, dy, a, b: dy * (4 * a * b * _bell(2 * a * x)),
        lambda y, dy, a, b: dy * ((b - y) * (b + y) * (a / b if b else 0)),
    ),
    "softplus": Formula(
        _softplus, lambda x, dy, b, limit: np.where(b * x > limit, dy, dy * _sigmoid(b * x))
    ),
    "swish": Formula(
        lambda x, a: _gated(x, _sigmoid(a * x)),
        lambda x, dy, a: dy * (_sigmoid(a * x) + _gated(a * x, _bell(a * x))),
    ),
    "mish": Formula(lambda x: _gated(x, np.tanh(_softplus(x))), _mish_gradient),
    "gelu": Formula(lambda x: _gated(x, _normal_cdf(x)), _gelu_gradient),
    "gelu_tanh": Formula(lambda x: _gated(x, _sigmoid(_gelu_cubic(x))), _gelu_tanh_gradient),
    "erf": Formula(
        lambda x: _each(math.erf, x), lambda x, dy: dy * (2 / math.sqrt(math.pi) * np.exp(-x * x))
    ),
    "abs": Formula(np.abs, lambda x, dy: dy * np.sign(x)),
    "round": _by_sign(np.rint, lambda x, dy: np.zeros_like(dy)),
    "square": Formula(np.square, lambda x, dy: dy * (2 * x)),
    "exp": Formula(np.exp, lambda x, dy: dy * np.exp(x), lambda y, dy: dy * y),
    "expm1": Formula(np.expm1, lambda x, dy: dy * np.exp(x), lambda y, dy: dy * (y + 1)),
    "log": Formula(np.log, lambda x, dy: dy / x, positive=True),
    "log1p": Formula(np.log1p, lambda x, dy: dy / (1 + x), positive=True),
    "sqrt": Formula(
        np.sqrt, lambda x, dy: dy / (2 * np.sqrt(x)), lambda y, dy: dy / (2 * y), positive=True
    ),
    "pow": Formula(
        lambda x, exponent, scale: scale * np.power(x, exponent),
        lambda x, dy, exponent, scale: dy * (scale * _power_slope(x, exponent)),
        positive=True,
    ),
    "power": Formula(
        lambda x, a, b, g, eps: np.where(a + b * x <= eps, 0, np.power(a + b * x, g)),
        lambda x, dy, a, b, g, eps: np.where(
            a + b * x <= eps, 0, dy * (b * _power_slope(a + b * x, g))
        ),
    ),
}

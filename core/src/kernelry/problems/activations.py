"""The activations that can be fused, as float64 references with torch's default parameters."""

import math
from collections.abc import Callable

import numpy as np

_erfc = np.vectorize(math.erfc, otypes=[np.float64])


def _sigmoid(x: np.ndarray) -> np.ndarray:
    return np.exp(-np.logaddexp(0, -x))


def _hardsigmoid(x: np.ndarray) -> np.ndarray:
    return np.clip(x / 6 + 0.5, 0, 1)


def _gated(x: np.ndarray, gate: np.ndarray) -> np.ndarray:
    return np.where(gate == 0, 0, x) * gate  # The limit at minus infinity is 0, not NaN.


ACTIVATIONS: dict[str, Callable[[np.ndarray], np.ndarray]] = {
    "relu": lambda x: np.maximum(x, 0),
    "relu6": lambda x: np.clip(x, 0, 6),
    "leaky_relu": lambda x: np.where(x < 0, 0.01 * x, x),
    "elu": lambda x: np.where(x < 0, np.expm1(np.minimum(x, 0)), x),
    "sigmoid": _sigmoid,
    "hardsigmoid": _hardsigmoid,
    "tanh": np.tanh,
    "softplus": lambda x: np.logaddexp(0, x),
    "silu": lambda x: _gated(x, _sigmoid(x)),
    "hardswish": lambda x: _gated(x, _hardsigmoid(x)),
    "gelu": lambda x: _gated(x, _erfc(-x / math.sqrt(2)) / 2),
}

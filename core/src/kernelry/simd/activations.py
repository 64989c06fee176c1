"""Element-wise functions, written once for every kernel that applies one. NaN stays NaN."""

from collections.abc import Callable

from kernelry.simd import maths
from kernelry.simd.values import Value, fma, maximum, minimum, select


def _hardsigmoid(x: Value) -> Value:
    return minimum(maximum(fma(x, 1 / 6, 0.5), 0), 1)


def _gated(x: Value, gate: Value) -> Value:
    return select(gate == 0, 0, x * gate)  # The limit at minus infinity is 0, not NaN.


_FUNCTIONS: dict[str, Callable[[Value], Value]] = {
    "relu": lambda x: maximum(x, 0),
    "relu6": lambda x: minimum(maximum(x, 0), 6),
    "leaky_relu": lambda x: select(x < 0, 0.01 * x, x),
    "elu": lambda x: select(x < 0, maths.expm1_of_negative(x), x),
    "sigmoid": maths.sigmoid,
    "hardsigmoid": _hardsigmoid,
    "tanh": maths.tanh,
    "softplus": lambda x: maximum(x, 0) + maths.log1p_of_fraction(maths.exp_of_negative(-abs(x))),
    "silu": lambda x: _gated(x, maths.sigmoid(x)),
    "hardswish": lambda x: _gated(x, _hardsigmoid(x)),
    "gelu": lambda x: _gated(x, maths.normal_cdf(x)),
}


def activate(x: Value, activation: str | None) -> Value:
    return _FUNCTIONS[activation](x) if activation else x

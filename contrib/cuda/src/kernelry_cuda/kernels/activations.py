"""The activations, in float32. NaN stays NaN, and the tails keep their relative accuracy."""

# Triton reads annotations as types of its own.
# mypy: allow-untyped-defs, disable-error-code="annotation-unchecked"

import triton
import triton.language as tl


@triton.jit
def _clip(x, top):
    return tl.where(x < 0, 0.0, tl.where(x > top, top, x))


@triton.jit
def _expm1_of_negative(x):
    series = x * (1 + x * (1 / 2 + x * (1 / 6 + x * (1 / 24 + x * (1 / 120 + x * (1 / 720))))))
    return tl.where(x > -0.25, series, tl.exp(x) - 1)


@triton.jit
def _log1p(x):
    rounded = 1 + x  # The quotient below cancels this rounding.
    return tl.where(rounded == 1, x, tl.log(rounded) * (x / (rounded - 1)))


@triton.jit
def _sigmoid(x):
    tail = tl.exp(-tl.abs(x))
    return tl.where(x < 0, tail, 1.0) / (1 + tail)


@triton.jit
def _hardsigmoid(x):
    return _clip(x + 3, 6.0) * (1 / 6)


@triton.jit
def _gated(x, gate):
    return tl.where(gate == 0, 0.0, x * gate)  # The limit at minus infinity is 0, not NaN.


@triton.jit
def activate(x, NAME: tl.constexpr):
    if NAME == "relu":
        x = tl.where(x < 0, 0.0, x)
    elif NAME == "relu6":
        x = _clip(x, 6.0)
    elif NAME == "leaky_relu":
        x = tl.where(x < 0, 0.01 * x, x)
    elif NAME == "elu":
        x = tl.where(x < 0, _expm1_of_negative(x), x)
    elif NAME == "sigmoid":
        x = _sigmoid(x)
    elif NAME == "hardsigmoid":
        x = _hardsigmoid(x)
    elif NAME == "tanh":
        fall = _expm1_of_negative(-2 * tl.abs(x))
        x = tl.where(x < 0, fall, -fall) / (2 + fall)
    elif NAME == "softplus":
        x = tl.where(x < 0, 0.0, x) + _log1p(tl.exp(-tl.abs(x)))
    elif NAME == "silu":
        x = _gated(x, _sigmoid(x))
    elif NAME == "hardswish":
        x = _gated(x, _hardsigmoid(x))
    elif NAME == "gelu":
        x = _gated(x, 0.5 + 0.5 * tl.erf(x * 0.7071067811865476))
    else:
        tl.static_assert(NAME is None, "unknown activation")
    return x

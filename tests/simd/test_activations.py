"""The fused activations, value by value: their parameters are constants, and subnormals flushed."""

import functools

import numpy as np
import pytest
from numpy import inf, nan

from kernelry.problems.activations import ACTIVATIONS
from kernelry.solvers import Kernel, NativeStep
from toy_steps import operand, run


def activated(values, dtype):
    x = np.resize(np.array(values, dtype), -(-len(values) // 16) * 16)
    y = np.empty((len(ACTIVATIONS), len(x)), dtype)
    arguments = {"x": operand("x", x), "y": operand("y", y), "count": len(x)}
    run([NativeStep(Kernel("toy_kernels:activations_kernel"), arguments)], x=x, y=y)
    return dict(zip(ACTIVATIONS, y[:, : len(values)]))


@functools.cache
def sweep(dtype):
    magnitudes = np.concatenate([np.geomspace(1e-30, 3e38, 3000), np.linspace(0, 110, 5001)])
    x = np.concatenate([magnitudes, -magnitudes]).astype(dtype)
    return x.astype(np.float64), activated(x, dtype)


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize("name", ACTIVATIONS)
def test_the_relative_error_is_small_far_into_the_tails(name, dtype):
    (x, found), info = sweep(dtype), np.finfo(dtype)
    with np.errstate(all="ignore"):
        expected = ACTIVATIONS[name](x)
        # What rounding x alone would do: a steep tail or a zero crossing magnifies it.
        inherent = abs(ACTIVATIONS[name](x * (1 + 4 * float(info.eps))) - expected)
    flushed = 4 * float(info.tiny) * np.clip(abs(x), 1, 1000)
    wrong = ~(abs(found[name] - expected) <= 32 * info.eps * abs(expected) + inherent + flushed)
    assert x[wrong].tolist() == []


LIMITS = {
    "relu": (0, inf),
    "relu6": (0, 6),
    "leaky_relu": (-inf, inf),
    "elu": (-1, inf),
    "sigmoid": (0, 1),
    "hardsigmoid": (0, 1),
    "tanh": (-1, 1),
    "softplus": (0, inf),
    "silu": (0, inf),
    "hardswish": (0, inf),
    "gelu": (0, inf),
}


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize("name", ACTIVATIONS)
def test_infinities_give_the_limits_and_nan_stays(name, dtype):
    values, expected = [-inf, inf, nan], [*LIMITS[name], nan]
    np.testing.assert_array_equal(activated(values, dtype)[name], expected)
    with np.errstate(invalid="ignore"):
        np.testing.assert_array_equal(ACTIVATIONS[name](np.array(values)), expected)

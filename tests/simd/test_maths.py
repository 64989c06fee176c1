"""The errors of the element-wise functions in units of the last place, over their whole range."""

import functools

import ml_dtypes
import numpy as np
import pytest
from numpy import inf, nan

import kernelry as kr
from kernelry.problems.activations import KINDS, reference_gradient
from kernelry.runtime.target import current_target

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")  # NumPy's, for the references

both_types = pytest.mark.parametrize("dtype", ["float32", "float64"])

FORMULAS = {kind.formula: name for name, kind in reversed(KINDS.items())}.values()
"""One kind for each."""


@functools.cache
def sweep(dtype):
    """Special values, random bits, and evenly spread values where the functions bend."""
    info, random, count = np.finfo(dtype), np.random.default_rng(0), 20_000
    special = np.array([0, info.smallest_subnormal, info.tiny, 0.5, 1, 2, 3, info.max, inf, nan])
    bits = np.frombuffer(random.bytes(count * info.bits // 8), dtype)
    spread = [random.uniform(-end, end, count) for end in (1.5, 14, 1.02 * np.log(info.max))]
    return np.concatenate([special, -special, bits, *spread]).astype(dtype)


def assert_within(ulps, found, expected, x, slack=0):
    info, rounded = np.finfo(x.dtype), expected.astype(x.dtype)
    allowed = ulps * np.spacing(abs(rounded).clip(max=0.75 * info.max)) + slack
    right = (abs(found - expected) <= allowed) | (found == rounded)
    assert x[~(right | (np.isnan(found) & np.isnan(expected)))][:5].tolist() == []


def precise(x):
    """Where there is no wider type than float64, the reference adds an ulp of its own."""
    return x.astype(np.longdouble), x.dtype == np.longdouble


ULPS = {"exp": 2.5, "expm1": 2, "log": 2, "log1p": 2, "tanh": 3, "erf": 3, "sqrt": 0.51, "round": 0}


@both_types
@pytest.mark.parametrize("name", ULPS)
def test_a_basic_function_is_good_to_a_few_ulps(name, dtype):
    x = sweep(dtype)
    wide, extra = precise(x)
    found, expected = kr.activation(x, name), KINDS[name].apply(wide)
    assert_within(ULPS[name] + extra, found, expected, x, np.finfo(dtype).tiny * (name == "exp"))
    zeros = expected == 0
    np.testing.assert_array_equal(np.signbit(found[zeros]), np.signbit(expected[zeros]))


@both_types
@pytest.mark.parametrize("exponent", [0, 1, 2, -1, -3, 0.5, -1.5, 3.5, 0.3, -1.7, 7, -8, 150, inf])
def test_a_power_is_good_to_a_few_ulps(exponent, dtype):
    x = sweep(dtype)
    wide, extra = precise(x)
    expected = np.power(wide, np.full_like(x, exponent))  # NumPy takes a scalar 0.5 for a root.
    found = kr.activation(x, "pow", exponent=exponent)
    assert_within(5 + extra, found, expected, x, np.finfo(dtype).tiny)
    numbers = ~np.isnan(expected)
    np.testing.assert_array_equal(np.signbit(found[numbers]), np.signbit(expected[numbers]))


def assert_as_good_as_its_argument(found, reference, x, slack=0):
    """To 8 ulps, and what moving x by 2 would do: a steep tail magnifies that."""
    wide, info = x.astype(np.float64), np.finfo(x.dtype)
    expected = reference(wide)
    inherent = np.nan_to_num(abs(reference(wide * (1 - 2 * float(info.eps))) - expected))
    assert_within(8, found, expected, x, inherent + slack + 1000 * info.tiny)


@both_types
@pytest.mark.parametrize("name", [name for name in FORMULAS if name not in ULPS])
def test_a_composed_function_keeps_its_tails(name, dtype):
    x = sweep(dtype)
    assert_as_good_as_its_argument(kr.activation(x, name), KINDS[name].apply, x)


@both_types
@pytest.mark.parametrize("name", FORMULAS)
def test_a_gradient_keeps_its_tails(name, dtype):
    x = sweep(dtype)
    found, ones = kr.activation_backward(x, np.ones_like(x), name), np.ones(x.shape)
    crossing = np.finfo(dtype).eps * ((x > -2) & (x < -0.5))  # Gated slopes pass through zero here.
    assert_as_good_as_its_argument(found, lambda x: reference_gradient(x, ones, name), x, crossing)


@pytest.mark.parametrize("dtype", [np.float16, ml_dtypes.bfloat16])
@pytest.mark.parametrize("name", ["exp", "elu", "silu", "tanh", "gelu", "erf", "softplus", "log"])
def test_every_half_precision_value_is_good_to_less_than_an_ulp(name, dtype):
    x = np.arange(2**16, dtype="uint16").view(dtype)
    found, expected = kr.activation(x, name).astype("f8"), KINDS[name].apply(x.astype("f8"))
    info, rounded = ml_dtypes.finfo(dtype), expected.astype(dtype).astype("f8")
    ulp = float(info.eps) * 2 ** np.floor(np.log2(abs(expected).clip(float(info.tiny))))
    close = abs(found - expected) <= 0.8 * ulp + 1e-36
    np.testing.assert_array_equal(found[~close], rounded[~close])


def test_gelu_does_not_lose_the_square_in_its_tail():
    x = np.linspace(-12.5, 0, 50_000, dtype="float32")
    assert_within(10, kr.activation(x, "gelu"), KINDS["gelu"].apply(x.astype("f8")), x)


@both_types
def test_the_slope_of_erf_does_not_lose_the_square_in_its_tail(dtype):
    x = np.linspace(0, np.sqrt(-np.log(np.finfo(dtype).tiny)), 50_000, dtype=dtype)
    wide, extra = precise(x)
    found = kr.activation_backward(x, np.ones_like(x), "erf")
    assert_within(4 + 400 * extra, found, 2 / np.sqrt(np.pi) * np.exp(-wide * wide), x)


@pytest.mark.skipif(not current_target().has("avx512f"), reason="the tests above took that way")
@pytest.mark.parametrize("level", ["x86-64-v3", "x86-64-v2"])
def test_lesser_processors_get_the_same_values(level, python):
    code = """
        import numpy as np
        import kernelry as kr
        from kernelry.problems.activations import KINDS

        x = np.linspace(-5, 12, 9999, dtype="float32")
        for kind, parameters in ("gelu", {}), ("power", {"gamma": 30.25}):
            expected = KINDS[kind].apply(x.astype("f8"), **parameters)
            np.testing.assert_allclose(kr.activation(x, kind, **parameters), expected, 2e-6, 1e-37)
    """
    python(code, KERNELRY_TARGET=level)

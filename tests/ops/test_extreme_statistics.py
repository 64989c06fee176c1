"""Statistics of data whose squares are out of range, or which lies far from its first element."""

import numpy as np
import pytest

import kernelry as kr
from convolving import normal

EXPONENTS = [("f4", 100), ("f4", -100), ("f8", 900), ("f8", -900)]
TOLERANCES = {"f4": 1e-5, "f8": 1e-11}


def normalised(x, axis):
    x = x.astype("f8") - np.median(x, axis, keepdims=True)
    return (x - x.mean(axis, keepdims=True)) / x.std(axis, keepdims=True)


def some_rows_scaled(shape, dtype, exponent):
    """Ordinary rows, and a power of two for each."""
    factors = np.where(np.arange(shape[0]) % 3 == 1, 2.0**exponent, 1).astype(dtype)
    return normal(*shape).astype(dtype), factors[:, None]


@pytest.mark.parametrize(("dtype", "exponent"), EXPONENTS)
@pytest.mark.parametrize("shape", [(37, 75), (2, 300_001)], ids=str)
def test_layer_norm_is_the_same_at_any_magnitude(shape, dtype, exponent):
    x, factors = some_rows_scaled(shape, dtype, exponent)
    y, mean, inv_std = kr.layer_norm(x * factors, eps=0, return_statistics=True)
    tolerance = TOLERANCES[dtype]
    np.testing.assert_allclose(y, normalised(x, 1), 0, tolerance)
    np.testing.assert_allclose((mean / factors)[:, 0], x.mean(1, "f8"), 0, tolerance)
    np.testing.assert_allclose((inv_std * factors)[:, 0], 1 / x.std(1, "f8"), tolerance)
    np.testing.assert_array_equal(y[0], kr.layer_norm(x, eps=0)[0])


def test_the_gradients_of_huge_rows():
    (x, factors), dy = some_rows_scaled((37, 75), "f4", 100), normal(37, 75, seed=1)
    dx, *others = kr.layer_norm_backward(x * factors, dy, eps=0)
    for found, wanted in zip((dx * factors, *others), kr.layer_norm_backward(x, dy, eps=0)):
        np.testing.assert_allclose(found, wanted, 0, 1e-5)


@pytest.mark.parametrize("dtype", TOLERANCES)
def test_the_largest_constant_rows_give_zeros(dtype):
    x = np.full((5, 75), np.finfo(dtype).max * 0.9, dtype)
    y, mean, inv_std = kr.layer_norm(x, return_statistics=True)
    assert not y.any()
    np.testing.assert_array_equal(mean, x[:, :1])
    np.testing.assert_allclose(inv_std, 1e-5**-0.5, 1e-6)


def test_float64_statistics_bear_a_first_element_that_is_an_outlier():
    x = normal(40, 2, 50_000).astype("f8") / 3
    x[0, 1, 0] = 1e6
    _, mean, inv_std = kr.batch_norm_train(x, eps=0)
    channel = x[:, 1].ravel()
    np.testing.assert_allclose([mean[1], inv_std[1]], [channel.mean(), 1 / channel.std()], 1e-12)


def test_a_large_mean_costs_float64_no_accuracy():
    x = normal(6, 5, 700).astype("f8") + 1e12
    np.testing.assert_allclose(kr.batch_norm_train(x, eps=0)[0], normalised(x, (0, 2)), 0, 1e-11)
    np.testing.assert_allclose(kr.layer_norm(x, eps=0), normalised(x, 2), 0, 1e-11)


@pytest.mark.parametrize(("dtype", "exponent"), EXPONENTS)
@pytest.mark.parametrize(("p", "order"), [(2, "C"), (2, "F"), (20, "C")])
def test_norms_need_not_have_their_powers_in_range(p, order, dtype, exponent):
    x, factors = some_rows_scaled((37, 75), dtype, exponent)
    x[0], x[4], x[7, 3] = 0, 0, np.inf
    found = kr.reduce((x * factors).copy(order), "norm", 1, p=p) / factors[:, 0]
    np.testing.assert_allclose(found, np.linalg.norm(x.astype("f8"), p, 1), TOLERANCES[dtype])


def test_eps_counts_in_a_norm_that_is_out_of_range():
    x = np.float32([3e-30, 4e-30])
    kinds = [("norm", 11e-60), ("clamped_norm", 11e-60), ("clamped_norm", 49e-60)]
    found = [kr.reduce(x, kind, eps=eps) for kind, eps in kinds]
    np.testing.assert_allclose(found, [6e-30, 5e-30, 7e-30], 1e-6)

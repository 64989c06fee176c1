"""Layer normalisation and its gradients."""

import numpy as np
import pytest

import kernelry as kr
from convolving import normal
from differences import assert_gradient
from kernelry.problems import LayerNormBackward


def expected(x, scale=1, bias=0, axis=-1, eps=1e-5):
    x, over = x.astype("f8"), {"axis": tuple(range(axis % x.ndim, x.ndim)), "keepdims": True}
    return (x - x.mean(**over)) / np.sqrt(x.var(**over) + eps) * scale + bias


def assert_close(found, wanted):
    np.testing.assert_allclose(found, wanted, rtol=0, atol=1e-5 * abs(wanted).max())


@pytest.mark.parametrize("shape", [(40_001, 7), (3137, 96), (394, 768), (2, 400_003)], ids=str)
@pytest.mark.parametrize("order", "CF")
def test_large_arrays(shape, order):
    x, dy = (normal(*shape, seed=seed).copy(order) for seed in (0, 1))
    scale, bias = normal(shape[1]), normal(shape[1], seed=1)
    y, mean, inv_std = kr.layer_norm(x, scale, bias, return_statistics=True)
    assert_close(y, expected(x, scale, bias))
    wanted = LayerNormBackward(x=shape, scale=True).reference({"x": x, "dy": dy, "scale": scale})
    for found, gradient in zip(
        kr.layer_norm_backward(x, dy, scale, mean, inv_std), wanted.values()
    ):
        assert_close(found, gradient)


@pytest.mark.parametrize("length", [10, 1024, 400_000])
def test_a_large_mean_costs_no_accuracy(length):
    x = normal(3, length) + np.float32(1e5)
    x[0] = np.resize([9999.875, 10000.125], length)
    x[1, 0] = 0
    y, mean, inv_std = kr.layer_norm(x, return_statistics=True)
    for row, found in zip(x, y):
        assert_close(found, expected(row))
    np.testing.assert_allclose(mean[:, 0], x.mean(1, "f8"), 1e-6)
    np.testing.assert_allclose(inv_std[:, 0], (x.var(1, "f8") + 1e-5) ** -0.5, 2e-5)


@pytest.mark.parametrize("length", [1, 75, 5000])
def test_constant_rows_give_the_bias(length):
    x, bias = np.full((2, length), 12345678, "f4"), normal(length)
    y, _, inv_std = kr.layer_norm(x, normal(length, seed=1), bias, return_statistics=True)
    np.testing.assert_array_equal(y, [bias, bias])
    np.testing.assert_allclose(inv_std, 316.228, 2e-6)


def test_an_infinity_reaches_only_its_row_and_is_its_mean():
    x = normal(5, 20)
    x[2, 7] = np.inf
    y, mean, _ = kr.layer_norm(x, return_statistics=True)
    np.testing.assert_array_equal(np.isnan(y).sum(1), [0, 0, 20, 0, 0])
    assert mean[2, 0] == np.inf


def test_half_data_has_float32_statistics_and_may_have_such_parameters():
    x, scale = normal(3, 4, 50).astype("f2"), normal(4, 50)
    y, mean, inv_std = kr.layer_norm(x, scale, axis=1, return_statistics=True)
    assert (y.dtype, mean.dtype, inv_std.shape) == ("f2", "f4", (3, 1, 1))
    np.testing.assert_allclose(y, expected(x, scale, axis=1), 2e-3, 1e-4)
    gradients = kr.layer_norm_backward(x, y, scale, mean, inv_std, axis=1)
    assert [gradient.dtype for gradient in gradients] == ["f2", "f4", "f4"]


@pytest.mark.parametrize("saved", [False, True])
def test_gradients_are_the_finite_differences(saved):
    x, dy = (normal(3, 2, 9, seed=seed).astype("f8") for seed in (0, 1))
    scale, options = normal(2, 9).astype("f8"), {"axis": 1, "eps": 0.1}
    statistics = kr.layer_norm(x, return_statistics=True, **options)[1:] if saved else ()
    dx, dscale, dbias = kr.layer_norm_backward(x, dy, scale, *statistics, **options)
    assert_gradient(dx, lambda x: expected(x, scale, **options), x, dy)
    assert_gradient(dscale, lambda scale: expected(x, scale, **options), scale, dy)
    assert_gradient(dbias, lambda bias: expected(x, scale, bias, **options), scale, dy)


def test_values_and_gradients_are_those_of_torch(torch):
    arrays = normal(6, 5, 40), normal(5, 40), normal(5, 40, seed=1), normal(6, 5, 40, seed=1)
    x, scale, bias, dy = map(torch.from_numpy, arrays)
    y, *statistics = kr.layer_norm(x, scale, bias, axis=-2, return_statistics=True)
    gradients = kr.layer_norm_backward(x, dy, scale, *statistics, axis=-2)
    leaves = [array.requires_grad_() for array in (x, scale, bias)]
    theirs = torch.native_layer_norm(x, (5, 40), scale, bias, 1e-5)
    torch.testing.assert_close((y, *statistics), theirs)
    torch.testing.assert_close(gradients, torch.autograd.grad(theirs[0], leaves, dy))


def test_there_is_room_to_measure_very_many_tiny_rows():
    x = np.ones((1 << 20, 1), "f2")
    dx, dscale, dbias = kr.layer_norm_backward(x, x / 1024)
    assert (dx.any(), dscale, dbias) == (False, 0, 1024)


def test_an_empty_batch_has_gradients_of_zero():
    x = normal(0, 4)
    assert kr.layer_norm(x).shape == (0, 4)
    np.testing.assert_array_equal(kr.layer_norm_backward(x, x)[1:], np.zeros((2, 4)))


def test_bad_arguments_are_named():
    x, scale = normal(2, 3), normal(3)
    with pytest.raises(kr.ArgumentError, match=r"scale has shape \(3,\), .* \(2, 3\)"):
        kr.layer_norm(x, scale, axis=0)
    with pytest.raises(kr.ArgumentTypeError, match="are float64, but x is float32"):
        kr.layer_norm(x, scale.astype("f8"))
    with pytest.raises(kr.ArgumentError, match="eps=-1 must be"):
        kr.layer_norm(x, eps=-1)
    with pytest.raises(kr.ArgumentError, match=r"inv_std=None.* give both, or neither"):
        kr.layer_norm_backward(x, x, scale, normal(2, 1))


def test_the_text_is_read_back(registry):
    text = "layer_norm x=8x197x768 axis=2 eps=1e-06 scale=true bias=true"
    (problem,) = registry.reader.read(text)
    assert str(problem) == text
    assert registry.reader.read(str(*problem.gradients())) == problem.gradients()

"""Batch normalisation through the public functions."""

import numpy as np
import pytest

import kernelry as kr
from differences import assert_gradient
from kernelry.problems import BatchNorm, BatchNormBackward, BatchNormTrain, FoldBatchNorm
from kernelry.solvers.registry import installed

TRAINERS = ["batchnorm.train_spatial_single", "batchnorm.train_spatial_multiple"]


def normal(*shape, dtype="f4", seed=0):
    return np.random.default_rng([seed, *shape]).standard_normal(shape).astype(dtype)


def channels_last(x):
    return np.moveaxis(np.moveaxis(x, 1, -1).copy(), -1, 1)


def test_a_large_mean_leaves_the_variance():
    x = np.float32([9999.875, 10000.125] * 512).reshape(1, 1, -1)
    y, mean, inv_std = kr.batch_norm_train(x)
    assert (mean[0], inv_std[0]) == (1e4, pytest.approx(7.99744, rel=1e-6))
    np.testing.assert_allclose(y.ravel(), [-0.99968, 0.99968] * 512, rtol=1e-6)


def test_constant_data_gives_the_bias():
    x = np.full((2, 3, 5, 5), 12345678, "f4")
    y, mean, inv_std = kr.batch_norm_train(x)
    assert not y.any()
    np.testing.assert_allclose(inv_std, 316.228, rtol=1e-6)
    y = kr.batch_norm(x, mean, np.zeros(3, "f4"), bias=np.full(3, 0.5, "f4"))
    assert (y == 0.5).all()


@pytest.mark.parametrize("solver", TRAINERS)
@pytest.mark.parametrize("arrange", [np.asarray, channels_last])
@pytest.mark.parametrize(("offset", "first"), [(0, 0), (1e6, 0), (0, 1e8), (1e4, -1e4), (0, 1e30)])
def test_statistics_hold_for_any_offset_and_first_value(offset, first, arrange, solver):
    x = arrange(normal(4, 3, 30001) + np.float32(offset))
    x[0, :, 0] += first
    y, mean, inv_std = kr.batch_norm_train(x, solver=solver)
    wide = x.astype("f8")
    centre, deviation = wide.mean((0, 2)), np.sqrt(wide.var((0, 2)) + 1e-5)
    np.testing.assert_allclose(mean, centre, rtol=1e-6)
    np.testing.assert_allclose(inv_std, 1 / deviation, rtol=1e-6)
    np.testing.assert_allclose(y, (wide - centre[:, None]) / deviation[:, None], 1e-6, 1e-6)


def test_the_running_variance_is_unbiased_and_the_saved_one_is_not():
    mean, var = np.zeros(1, "f4"), np.ones(1, "f4")
    x = np.float32([[[1, 2, 3, 4]]])
    *_, inv_std = kr.batch_norm_train(x, running_mean=mean, running_var=var)
    np.testing.assert_allclose([inv_std, mean, var], [[0.894424], [0.25], [1.066667]], rtol=1e-6)


def test_running_statistics_may_be_views():
    x, both = normal(6, 3, 40), np.zeros((3, 2), "f4")
    kr.batch_norm_train(x, running_mean=both[:, 0], running_var=both[::-1, 1], momentum=1)
    np.testing.assert_allclose(both.T, [x.mean((0, 2)), x.var((0, 2), ddof=1)[::-1]], rtol=1e-5)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"x": normal(1, 3, 1, 1)}, "1 of the two or more values"),
        ({"x": normal(0, 3, 4, 4)}, "0 of the two or more values"),
        ({"x": normal(3)}, r"x has shape \(3,\)"),
        ({"scale": normal(4)}, r"scale has shape \(4,\).*\(3,\)"),
        ({"bias": normal(3, dtype="f8")}, "scale and bias are float64"),
        ({"mode": "per_activation"}, r"running_mean has shape \(3,\).*\(3, 5\)"),
        ({"mode": "channel"}, "mode='channel' is unknown"),
        ({"activation": "step"}, "activation='step' is unknown"),
        ({"eps": -1}, "eps=-1"),
        ({"momentum": 2}, "momentum=2"),
        ({"running_var": np.broadcast_to(np.float32(1), 3)}, "running_var is read-only"),
        ({"out": normal(2, 3)}, "out has shape"),
    ],
)
def test_an_error_leaves_the_running_statistics(change, message):
    mean, var = np.zeros(3, "f4"), np.ones(3, "f4")
    with pytest.raises(kr.KernelryError, match=message):
        kr.batch_norm_train(
            **{"x": normal(2, 3, 5), "running_mean": mean, "running_var": var} | change
        )
    assert (mean.tolist(), var.tolist()) == ([0] * 3, [1] * 3)


def test_the_saved_statistics_come_as_a_pair():
    x = normal(2, 3)
    with pytest.raises(ValueError, match="mean is given alone"):
        kr.batch_norm_backward(x, x, None, x[0], None)


def test_empty_arrays():
    x, ones = normal(0, 3, 4), np.ones(3, "f4")
    assert kr.batch_norm(x, ones, ones).shape == x.shape
    dx, dscale, dbias = kr.batch_norm_backward(x, x, ones, ones, ones)
    assert (dx.shape, dscale.tolist(), dbias.tolist()) == (x.shape, [0] * 3, [0] * 3)
    assert kr.fold_batch_norm(normal(3, 0), None, ones, ones, eps=0)[1].tolist() == [-1] * 3


def test_half_data_takes_float32_parameters_and_does_not_overflow():
    x, ones = np.float16([60000, 59968] * 2048).reshape(-1, 1), np.ones(1, "f4")
    y, mean, inv_std = kr.batch_norm_train(x, ones, ones)
    assert (y.dtype, mean.dtype, mean[0], inv_std[0]) == (np.float16, np.float32, 59984, 1 / 16)
    assert y[:2, 0].tolist() == [2, 0]


@pytest.mark.parametrize(
    ("mode", "activation", "saved"),
    [("spatial", None, True), ("spatial", "relu", False), ("per_activation", "silu", True)],
)
def test_gradients_match_finite_differences(mode, activation, saved):
    x, dy = (normal(4, 2, 3, dtype="f8", seed=seed) for seed in (0, 1))
    shape = x.shape[1 : 2 if mode == "spatial" else 3]
    scale, bias = (normal(*shape, dtype="f8", seed=seed) for seed in (2, 3))
    inputs = {"x": x, "scale": scale, "bias": bias}
    options = {"mode": mode, "activation": activation, "eps": 0.01}
    statistics = kr.batch_norm_train(**inputs, **options)[1:] if saved else (None, None)
    found = kr.batch_norm_backward(x, dy, scale, *statistics, bias=bias, **options)
    for gradient, name in zip(found, inputs):

        def forward(value, name=name):
            return kr.batch_norm_train(**inputs | {name: value}, **options)[0]

        assert_gradient(gradient, forward, inputs[name], dy)


@pytest.mark.parametrize("has_bias", [False, True])
def test_a_folded_layer_does_both(has_bias):
    x, w = normal(7, 5), normal(4, 5)
    bias, mean, var, scale, shift = normal(5, 4) ** 2
    expected = kr.batch_norm(x @ w.T + bias * has_bias, mean, var, scale, shift)
    w, bias = kr.fold_batch_norm(w, bias if has_bias else None, mean, var, scale, shift)
    np.testing.assert_allclose(x @ w.T + bias, expected, rtol=1e-5, atol=1e-5)


@pytest.mark.parametrize(
    "problem",
    [
        BatchNorm(x=(2, 3, 4), mode="per_activation", activation="relu", layout="NWC"),
        BatchNormTrain(x=(2, 3), running_var=True, dtype="float16", statistics_dtype="float32"),
        BatchNormBackward(x=(2, 3), recompute=True, eps=0.5, strides=(("dy", (0, 1)),)),
        FoldBatchNorm(w=(4, 3, 1, 1), bias=True, shift=True),
    ],
    ids=str,
)
def test_the_text_reads_back(problem):
    assert installed().reader.read(str(problem)) == [problem]


@pytest.mark.parametrize("shape", [(9, 20), (3, 5, 70), (4, 19, 7, 7), (2, 3, 4, 5, 6)])
@pytest.mark.parametrize("arrange", [np.asarray, channels_last])
def test_values_match_torch(shape, arrange, torch):
    x, dy = arrange(normal(*shape) + 3), arrange(normal(*shape, seed=1))
    scale, bias, mean, var = normal(4, shape[1]) ** 2
    leaves = [torch.tensor(array, requires_grad=True) for array in (x, scale, bias)]
    running = torch.tensor(mean), torch.tensor(var)
    reference = torch.nn.functional.batch_norm
    trained = reference(leaves[0], *running, *leaves[1:], training=True)
    gradients = torch.autograd.grad(trained, leaves, torch.tensor(dy))
    expected = trained, *running, *gradients, reference(leaves[0], *running, *leaves[1:])

    y, *saved = kr.batch_norm_train(x, scale, bias, running_mean=mean, running_var=var)
    gradients = kr.batch_norm_backward(x, dy, scale, *saved)
    found = y, mean, var, *gradients, kr.batch_norm(x, mean, var, scale, bias)
    assert y.strides == gradients[0].strides == x.strides
    for ours, theirs in zip(found, expected, strict=True):
        np.testing.assert_allclose(ours, theirs.detach().numpy(), rtol=1e-4, atol=1e-4)

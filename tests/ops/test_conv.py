"""`kr.conv` and `kr.Conv` as a user meets them."""

import copy
import pickle

import ml_dtypes
import numpy as np
import pytest

import kernelry as kr
from convolving import assert_close, channels_last, line, normal, reference
from kernelry.runtime import loading

X, W, BIAS = normal(2, 8, 9, 11), normal(6, 8, 3, 3), normal(6)


@pytest.mark.parametrize("rank", [1, 2, 3])
@pytest.mark.parametrize("layout", [np.ascontiguousarray, channels_last])
def test_the_result_has_the_layout_of_x(rank, layout):
    x, w = layout(normal(2, 8, *[6] * rank)), normal(6, 8, *[3] * rank)
    y = kr.conv(x, w, BIAS)
    assert_close(y, reference(x, w, BIAS))
    assert y.strides == layout(y).strides


def test_a_crop_keeps_its_layout():
    x = channels_last(X)[:, :, 1:-1, 2:]
    y = kr.conv(x, W)
    assert_close(y, reference(x, W))
    assert y.strides == channels_last(y).strides


@pytest.mark.parametrize(
    ("dtype", "error"), [("float64", 1e-11), ("float16", 2e-3), (ml_dtypes.bfloat16, 1e-2)]
)
def test_the_result_has_the_type_of_x(dtype, error):
    x, w = X.astype(dtype), W.astype(dtype)
    y, expected = kr.conv(x, w), reference(x, w)
    assert y.dtype == dtype
    assert abs(y.astype(float) - expected).max() <= error * abs(expected).max()


def test_calls_that_differ_in_one_argument_do_not_share_a_plan():
    for options in (
        {},
        {"stride": 2},
        {"stride": (2, 1)},
        {"dilation": 2},
        {"padding": (1, 2)},
        {"padding": [(1, 2)]},
        {"padding": np.array([2, 1])},
        {"activation": "relu"},
        {"bias": BIAS},
    ):
        assert_close(kr.conv(X, W, **options), reference(X, W, **options), str(options))


@pytest.mark.parametrize("solver", ["naive", "naive.conv", 1001])
def test_a_solver_is_named_by_family_name_or_id(solver):
    # Only a sum in float64 keeps the 1.
    assert kr.conv(line(1e8, 1, -1e8), line(1, 1, 1), solver=solver).item() == 1


@pytest.mark.parametrize(
    "make", [np.zeros_like, channels_last, lambda y: np.repeat(y, 2, -1)[..., ::-2]]
)
def test_out_may_have_any_strides(make):
    expected = reference(X, W)
    for call in lambda out: kr.conv(X, W, out=out), lambda out: kr.Conv(W)(X, out):
        out = make(np.zeros(expected.shape, "f"))
        assert call(out) is out
        assert_close(out, expected)


def test_each_call_returns_an_array_of_its_own():
    layer = kr.Conv(W)
    assert not np.shares_memory(layer(X), layer(X))


def test_a_layer_copies_its_arguments():
    w, bias, padding = W.copy(), BIAS.copy(), [1, 1]
    layer = kr.Conv(w, bias, padding=padding)
    w[...] = bias[...] = padding[0] = 0
    assert_close(layer(X), reference(X, W, BIAS, padding=1))


def test_a_layer_takes_any_size_and_layout():
    layer = kr.Conv(W, BIAS, stride=2, padding="same")
    for x in X, channels_last(X), normal(1, 8, 20, 4), X:
        assert_close(layer(x), reference(x, W, BIAS, stride=2, padding="same"))


def test_a_layer_packs_its_weights_once(monkeypatch):
    packed, pack = [], loading.pack
    monkeypatch.setattr(loading, "pack", lambda *given: packed.append(given) or pack(*given))
    layer = kr.Conv(normal(64, 64, 1, 1))
    for batch in 4, 5, 6, 4:
        layer(channels_last(normal(batch, 64, 28, 28)))
    assert len(packed) == 1


@pytest.mark.parametrize("clone", [copy.deepcopy, lambda layer: pickle.loads(pickle.dumps(layer))])
def test_a_layer_can_be_copied_after_use(clone):
    layer = kr.Conv(W, BIAS, padding=1)
    expected, layer = layer(X), clone(layer)
    assert np.array_equal(layer(X), expected)

"""Convolution of 8-bit integers."""

import pickle

import numpy as np
import pytest

import kernelry as kr
from convolving import channels_last, every_solver, line, reference

RANDOM = np.random.default_rng(0)
X = RANDOM.integers(0, 256, (2, 20, 9, 11), np.uint8)
W = RANDOM.integers(-128, 128, (18, 20, 3, 3), np.int8)
BIAS = RANDOM.integers(-9999, 9999, 18, np.int32)


def assert_all_equal(expected, dtype, *arrays, **options):
    for how, y in every_solver(*arrays, **options).items():
        assert y.dtype == dtype, how
        np.testing.assert_array_equal(y, expected, err_msg=how)


@pytest.mark.parametrize(("x", "w"), [(np.int8(127), np.int8(127)), (np.uint8(255), np.int8(-128))])
def test_sums_neither_saturate_nor_round(x, w):
    arrays = (np.full((1, 1041, 1), value) for value in (x, w))
    assert_all_equal([[[1041 * int(x) * int(w)]]], "int32", *arrays)


@pytest.mark.parametrize("layout", [np.ascontiguousarray, channels_last])
@pytest.mark.parametrize("groups", [1, 20])
def test_zero_points_are_subtracted_and_padding_counts_as_the_zero_point(groups, layout):
    w = W if groups == 1 else W.reshape(-1, 1, 3, 3)[:20]
    w_zero, options = np.arange(len(w)) - 9, {"padding": 1, "groups": groups}
    expected = reference(X - 131.0, w - w_zero.reshape(-1, 1, 1, 1), **options)
    quantization = kr.Quantization(x_zero=131, w_zero=w_zero)
    assert_all_equal(expected, "int32", layout(X), w, quantization=quantization, **options)


@pytest.mark.parametrize("dtype", [None, np.int8, "int8"])
def test_a_scaled_result_saturates(dtype):
    scale = np.linspace(1e-4, 2e-3, 18, dtype="f")
    sums = reference(X - 128.0, W, BIAS).astype("f")
    limits = np.iinfo(dtype or X.dtype)
    expected = np.clip(np.rint(sums * scale.reshape(-1, 1, 1)) + 7, limits.min, limits.max)
    assert {limits.min, limits.max} < set(expected.flat)
    quantization = kr.Quantization(x_zero=128, scale=scale, y_zero=7, dtype=dtype)
    assert_all_equal(expected, limits.dtype, channels_last(X), W, BIAS, quantization=quantization)


def test_halves_round_to_even_and_relu_stops_at_the_zero_point():
    arrays = line(-5, -3, 1, 3, 5, dtype="int8"), line(1, dtype="int8")
    options = {"quantization": kr.Quantization(scale=0.5, y_zero=11)}
    assert_all_equal([[[9, 9, 11, 13, 13]]], "int8", *arrays, **options)
    assert_all_equal([[[11, 11, 11, 13, 13]]], "int8", *arrays, activation="relu", **options)


def test_a_call_sees_new_values_and_a_layer_keeps_its_own():
    x, w, scale = line(10, dtype="int8"), line(4, dtype="int8"), np.float32([0.5])
    layer = kr.Conv(w, quantization=kr.Quantization(x_zero=2, scale=scale))
    scale[0] = 2
    assert layer(x) == pickle.loads(pickle.dumps(layer))(x) == 16
    results = [kr.conv(x, w, quantization=kr.Quantization(x_zero=zero)).item() for zero in (1, 2)]
    assert results == [36, 32]


@pytest.mark.parametrize(
    ("values", "changes", "kind", "message"),
    [
        ({"x_zero": -1}, {}, ValueError, "x_zero=-1 must be whole and from 0 to 255"),
        ({"w_zero": 0.5}, {}, ValueError, "w_zero=0.5 must be whole"),
        ({"w_zero": [1, 2]}, {}, ValueError, "one for each of the 18 filters"),
        ({"scale": np.nan}, {}, ValueError, "positive and finite"),
        ({"scale": 0}, {}, ValueError, "positive and finite"),
        ({"y_zero": 3}, {}, ValueError, "give a scale too"),
        ({"scale": 1, "dtype": "int16"}, {}, TypeError, "int8 or uint8, not int16"),
        ({}, {"x": X.astype("f")}, TypeError, "x is float32"),
        ({}, {"bias": BIAS.astype("f")}, TypeError, "bias is float32.*int32"),
        ({}, {"activation": "gelu"}, ValueError, "only relu"),
        ({}, {"residual": X}, ValueError, "not for integers"),
        ({}, {"w": W.astype("f"), "quantization": None}, TypeError, "w is float32"),
        ({}, {"quantization": 0.5}, TypeError, "must be a kr.Quantization"),
    ],
)
def test_bad_arguments_are_refused(values, changes, kind, message):
    with pytest.raises(kind, match=message) as caught:
        kr.conv(**{"x": X, "w": W, "quantization": kr.Quantization(**values)} | changes)
    assert isinstance(caught.value, kr.KernelryError)

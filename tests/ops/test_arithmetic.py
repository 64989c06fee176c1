"""binary, sum and prelu."""

import ml_dtypes
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import kernelry as kr
from convolving import channels_last, normal
from kernelry.problems.arithmetic import BINARY_KINDS

SPECIAL = np.array([np.nan, -np.inf, -2, 0, 1e-42, 3, np.inf], np.float32)


@pytest.mark.parametrize("kind", BINARY_KINDS)
def test_every_pair_of_special_values_is_as_in_numpy(kind):
    a, b = np.repeat(SPECIAL, len(SPECIAL)), np.tile(SPECIAL, len(SPECIAL))
    with np.errstate(all="ignore"):
        assert_array_equal(kr.binary(a, b, kind), BINARY_KINDS[kind](a, b))


def test_both_operands_are_broadcast():
    a, b = normal(5, 1, 20), normal(3, 1, seed=1)
    assert_array_equal(kr.binary(a, b, "add"), a + b)


def test_the_result_has_the_layout_of_the_larger_operand():
    x, bias = channels_last(normal(2, 5, 6, 7)), normal(1, 5, 1, 1)
    assert kr.binary(bias, x, "add").strides == x.strides


def test_a_number_may_be_either_operand():
    x = normal(40)
    assert_array_equal(kr.binary(x, 2, "sub"), x - 2)
    assert_array_equal(kr.binary(x, np.float32(0.5), "sub"), x - 0.5)
    assert_array_equal(kr.binary(0.25, x, "sub"), 0.25 - x)


def test_a_number_is_not_rounded_to_a_half_type():
    assert kr.binary(np.float16([2**-10]), 2**20, "mul") == 2**10


def test_a_fused_relu_keeps_nan():
    x = np.float32([np.nan, -np.inf, 1])
    assert_array_equal(kr.binary(x, x, "add", activation="relu"), [np.nan, 0, 2])


def test_an_out_that_overlaps_an_operand_gets_the_right_values():
    x, square = np.arange(100, dtype=np.float32), normal(20, 20)
    expected = square + square.T
    assert_array_equal(kr.binary(x[:-1], x[:-1], "add", out=x[1:]), 2 * np.arange(99))
    assert_array_equal(kr.binary(square, square.T, "add", out=square), expected)


@pytest.mark.parametrize("dtype", [np.float16, ml_dtypes.bfloat16])
def test_a_sum_of_halves_is_rounded_only_at_the_end(dtype):
    terms = [np.full(20, value, dtype) for value in (49152, 49152, 1, -49152, -49152)]
    assert_array_equal(kr.sum(terms), np.ones(20, dtype), strict=True)


@pytest.mark.parametrize("count", [1, 64])
def test_a_sum_adds_from_the_left(count):
    arrays = [normal(3, 50, seed=seed) for seed in range(count)]
    expected = sum(arrays)
    assert kr.sum(arrays, out=arrays[-1]) is arrays[-1]
    assert_array_equal(arrays[-1], expected)


def test_a_slope_reaches_only_what_is_not_positive():
    x = np.float32([[-2, -2], [3, 3], [np.nan, 1]])
    expected = [[-1, np.nan], [3, 3], [np.nan, 1]]
    assert_array_equal(kr.prelu(x, np.float32([0.5, np.nan])), expected)


def test_a_slope_with_all_axes_is_broadcast():
    x, slope = normal(2, 3, 20), normal(2, 1, 20, seed=1)
    assert_array_equal(kr.prelu(x, slope), np.where(x > 0, x, slope * x))


def test_empty_arrays_and_those_without_axes():
    empty, one = np.zeros((0, 3), np.float32), np.array(-2, np.float32)
    assert kr.binary(empty, normal(3), "add").shape == (0, 3)
    assert kr.sum([empty, one]).shape == kr.prelu(empty, normal(3)).shape == (0, 3)
    assert_array_equal(kr.binary(one, one, "add"), np.array(-4, np.float32), strict=True)


X = normal(2, 3, 4)


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda: kr.binary(X, X[0].T, "add"), ValueError, r"\(2, 3, 4\) and \(4, 3\).*broadcast"),
        (lambda: kr.binary(X, X, "pow"), ValueError, "kind='pow'.*add, sub"),
        (lambda: kr.binary(X, X, "add", activation="up"), ValueError, "activation='up'"),
        (lambda: kr.binary(X, X.astype("f8"), "add"), TypeError, "b is float64"),
        (lambda: kr.binary(X.astype("i4"), 1, "add"), TypeError, "int32"),
        (lambda: kr.binary(1, 2, "add"), TypeError, "both numbers"),
        (lambda: kr.binary(X[0], X, "add", out=X[1]), ValueError, "out has shape"),
        (lambda: kr.sum(X), TypeError, "arrays is a ndarray; give a list"),
        (lambda: kr.sum([]), ValueError, "0 members; give from 1 to 64"),
        (lambda: kr.sum([X] * 65), ValueError, "65 members"),
        (lambda: kr.sum([X, X.astype("f2")]), TypeError, r"arrays\[1\] is float16"),
        (lambda: kr.prelu(X, normal(4)), ValueError, r"slope has shape \(4,\)"),
        (lambda: kr.prelu(X, normal(3, 1)), ValueError, r"slope has shape \(3, 1\)"),
    ],
)
def test_bad_arguments_are_named(call, error, message):
    with pytest.raises(error, match=message):
        call()


@pytest.mark.parametrize("lay_out", [np.asarray, channels_last])
def test_values_agree_with_torch(torch, lay_out):
    x, slope = torch.from_numpy(lay_out(normal(2, 5, 6, 7))), torch.from_numpy(normal(5))
    assert torch.equal(kr.prelu(x, slope), torch.nn.functional.prelu(x, slope))
    assert torch.equal(kr.binary(1, x, "sub"), 1 - x)
    found = kr.binary(x, x, "mul", activation="gelu")
    assert_allclose(found, torch.nn.functional.gelu(x * x), rtol=1e-5)

"""Softmax, its logarithm and their gradients."""

import numpy as np
import pytest

import kernelry as kr
from convolving import channels_last, normal
from differences import assert_gradient

FUNCTIONS = {kr.softmax: kr.softmax_backward, kr.log_softmax: kr.log_softmax_backward}
both = pytest.mark.parametrize("function", FUNCTIONS, ids=lambda function: function.__name__)


def expected(function, x, axis=-1):
    logarithms = x - np.logaddexp.reduce(x.astype("f8"), axis, keepdims=True)
    return np.exp(logarithms) if function is kr.softmax else logarithms


@both
@pytest.mark.parametrize(
    ("shape", "axis"),
    [
        ((70_001, 2), 1),
        ((5001, 10), 1),
        ((3, 197, 197), 2),
        ((300, 1000), 1),
        ((2201, 1024), 1),
        ((3, 50_257), 1),
        ((2_000_003,), 0),
        ((2, 21, 97, 101), 1),
        ((200_001, 3), 0),
    ],
    ids=str,
)
def test_large_arrays(function, shape, axis):
    x = normal(*shape) * 3
    np.testing.assert_allclose(
        function(x, axis),
        expected(function, x, axis),
        1e-5,
        1e-12 if function is kr.softmax else 1e-6,
    )


@both
@pytest.mark.parametrize("length", [2, 7, 100, 300_000])
@pytest.mark.parametrize("axis", [0, 1])
def test_masks_and_non_finite_values_stay_in_their_rows(function, length, axis):
    x = normal(5, length)
    x[0, : length // 2 + 1 if length > 2 else 1] = x[1] = -np.inf
    x[2, -1], x[3, length // 2] = np.inf, np.nan
    y = function(x) if axis else function(x.T.copy(), 0).T
    assert np.isnan(y[1:4]).all()
    np.testing.assert_allclose(y[::4], expected(function, x[::4]), 1e-5, 1e-6)
    assert (y[0][np.isinf(x[0])] == (0 if function is kr.softmax else -np.inf)).all()


@pytest.mark.parametrize("shape", [(4, 3, 8, 69), (2, 2, 3, 20), (2, 12, 3, 5)], ids=str)
def test_the_last_axis_with_few_channels_inside_it(shape):
    x = channels_last(normal(*shape))
    np.testing.assert_allclose(kr.softmax(x), expected(kr.softmax, x), 1e-5)


def test_large_values_do_not_overflow():
    x = np.float32([[1e4, 1e4 - 200, 1e4], [-3e38, -3e38, -3.4e38]])
    np.testing.assert_allclose(kr.softmax(x), [[0.5, 0, 0.5], [0.5, 0.5, 0]], 1e-6)
    np.testing.assert_allclose(kr.log_softmax(x)[0], np.float32([0, -200, 0]) - np.log(2), 1e-6)


@both
def test_results_go_in_place_and_keep_the_layout(function):
    x = channels_last(normal(2, 37, 5, 6))
    y = function(x, 1)
    assert y.strides == x.strides
    assert function(x, 1, out=x) is x
    np.testing.assert_array_equal(x, y)


@both
@pytest.mark.parametrize("axis", [0, -1])
def test_gradients_are_the_finite_differences(function, axis):
    x, dy = normal(5, 19).astype("f8"), normal(5, 19, seed=1).astype("f8")
    dx = FUNCTIONS[function](function(x, axis), dy, axis)
    assert_gradient(dx, lambda x: expected(function, x, axis), x, dy)


@both
def test_values_and_gradients_are_those_of_torch(function, torch):
    x, dy = torch.from_numpy(normal(4, 33, 6)), torch.from_numpy(normal(4, 33, 6, seed=1))
    x[0, 3:9], x[1, :, 0], x[2, 5, 1], x[3, 7, 2] = -np.inf, -np.inf, np.inf, np.nan
    y = getattr(torch, function.__name__)(x.requires_grad_(), 1)
    (dx,) = torch.autograd.grad(y, x, dy)
    torch.testing.assert_close(function(x.detach(), 1), y, equal_nan=True)
    torch.testing.assert_close(FUNCTIONS[function](y.detach(), dy, 1), dx, equal_nan=True)


def test_empty_arrays_give_empty_results():
    assert kr.softmax(normal(3, 0)).shape == (3, 0)
    assert kr.log_softmax_backward(normal(0, 3), normal(0, 3)).shape == (0, 3)


def test_bad_arguments_are_named():
    x = normal(2, 3)
    with pytest.raises(kr.ArgumentError, match=r"axis=2 is no axis .* use -2 to 1"):
        kr.softmax(x, 2)
    with pytest.raises(kr.ArgumentError, match=r"dy has shape \(3, 2\)"):
        kr.softmax_backward(x, x.T)
    with pytest.raises(kr.ArgumentTypeError, match="'int32' is not served by log_softmax"):
        kr.log_softmax(x.astype("i4"))


def test_the_text_is_read_back(registry):
    text = "log_softmax x=2x21x9x9 axis=1 dtype=float16 layout=NHWC"
    (problem,) = registry.reader.read(text)
    assert str(problem) == text
    assert str(*problem.gradients()) == text.replace("softmax", "softmax_backward")

"""The gradients of PReLU."""

import numpy as np
import pytest

import kernelry as kr
from convolving import channels_last, normal
from differences import assert_gradient


@pytest.mark.parametrize("shape", [(), (1,), (3,), (2, 1, 5)], ids=str)
def test_gradients_are_the_finite_differences(shape):
    x, dy = (normal(2, 3, 5, seed=seed).astype("f8") for seed in (0, 1))
    slope = normal(*shape).astype("f8")

    def prelu(x, slope):
        return np.where(x > 0, x, x * (slope[:, None] if slope.ndim == 1 else slope))

    dx, dslope = kr.prelu_backward(x, slope, dy)
    assert_gradient(dx, lambda x: prelu(x, slope), x, dy)
    assert_gradient(dslope, lambda slope: prelu(x, slope), slope, dy)


@pytest.mark.parametrize("arrange", [np.copy, channels_last])
def test_large_arrays_have_the_gradients_of_torch(torch, arrange):
    x, dy = (torch.from_numpy(arrange(normal(4, 3, 301, 299, seed=seed))) for seed in (0, 1))
    x[:, :, ::7] = 0
    slope = torch.tensor([0.25, -1, 0])
    leaves = [array.double().requires_grad_() for array in (x, slope)]
    theirs = torch.autograd.grad(torch.prelu(*leaves), leaves, dy.double())
    ours = kr.prelu_backward(x, slope, dy, out=dy)
    torch.testing.assert_close(ours, theirs, rtol=1e-5, atol=0, check_dtype=False)


def test_a_positive_value_has_no_part_in_the_slope_even_if_infinite():
    x, dy = np.float32([np.inf, 1, -2]), np.float32([1, np.nan, 3])
    dx, dslope = kr.prelu_backward(x, np.float32([0.5]), dy)
    np.testing.assert_array_equal([*dx, *dslope], [1, np.nan, 1.5, -6])


def test_an_empty_batch_has_gradients_of_zero():
    x = normal(0, 3)
    np.testing.assert_array_equal(kr.prelu_backward(x, normal(3), x)[1], [0, 0, 0])


def test_a_slope_that_does_not_fit_is_named():
    x = normal(2, 3, 4)
    with pytest.raises(kr.ArgumentError, match=r"slope has shape \(4,\)"):
        kr.prelu_backward(x, normal(4), x)


def test_the_text_is_read_back(registry):
    (problem,) = registry.reader.read("prelu x=2x3x4x4 slope=3 layout=NHWC")
    assert str(*problem.gradients()) == "prelu_backward x=2x3x4x4 slope=3 layout=NHWC"

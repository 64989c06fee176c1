"""What the tests of convolution share."""

import contextlib

import numpy as np

import kernelry as kr
from kernelry.problems import ConvProblem
from kernelry.solvers.registry import installed


def line(*values, dtype="float32"):
    return np.array(values, dtype).reshape(1, 1, -1)


def normal(*shape, seed=0):
    return np.random.default_rng([seed, *shape]).standard_normal(shape, np.float32)


def channels_last(array):
    return np.moveaxis(np.moveaxis(array, 1, -1).copy(), -1, 1)


def every_solver(x, w, bias=None, **options):
    """The results of the default choice and of each solver that accepts, plain and prepared."""
    results = {}
    for name in None, *(solver.name for solver in installed().solvers):
        may_refuse = name not in (None, "naive.conv")
        with contextlib.suppress(*[kr.ArgumentError] * may_refuse):
            results[f"{name}, plain"] = kr.conv(x, w, bias, solver=name, **options)
        with contextlib.suppress(*[kr.ArgumentError] * may_refuse):
            results[f"{name}, prepared"] = kr.Conv(w, bias, solver=name, **options)(x)
    return results


def reference(x, w, bias=None, **options):
    problem = ConvProblem.of(x.shape, w.shape, bias=bias is not None, **options)
    return problem.reference({"x": x, "w": w, "bias": bias})["y"]


def assert_close(found, expected, note=""):
    """Within 1e-4 of the largest finite value, and with the same NaNs and infinities."""
    expected = np.asarray(expected, np.float64)
    assert found.shape == expected.shape, note
    largest = abs(expected[np.isfinite(expected)]).max(initial=0)
    np.testing.assert_allclose(found, expected, rtol=0, atol=1e-4 * largest, err_msg=note)


def assert_all_give(expected, x, w, bias=None, **options):
    for how, found in every_solver(x, w, bias, **options).items():
        assert_close(found, expected, how)

"""The fused residual add."""

import numpy as np
import pytest

import kernelry as kr
from convolving import assert_close, channels_last, every_family, normal, reference
from kernelry.solvers import hookimpl

X, W, BIAS, SKIP = (
    normal(2, 24, 20, 21),
    normal(24, 24, 3, 3),
    normal(24),
    9 * normal(2, 24, 20, 21, seed=1),
)
EXPECTED = np.maximum(reference(X, W, BIAS, padding=1) + SKIP, 0)
OPTIONS = {"padding": 1, "activation": "relu"}


@pytest.mark.parametrize("layout", [np.ascontiguousarray, channels_last])
def test_the_residual_is_added_before_the_activation(layout):
    results = every_family(kr.conv, layout(X), W, BIAS, residual=layout(SKIP), **OPTIONS)
    assert len(results) == 7
    for family, y in results.items():
        assert_close(y, EXPECTED, family)


def test_a_layer_takes_a_residual_in_any_layout_or_none():
    layer = kr.Conv(W, BIAS, **OPTIONS)
    assert_close(layer(X, residual=SKIP), EXPECTED)
    assert_close(layer(X, residual=channels_last(SKIP)), EXPECTED)
    assert_close(layer(X), reference(X, W, BIAS, **OPTIONS))


def test_the_result_may_replace_the_residual():
    skip = SKIP.copy()
    assert kr.conv(X, W, BIAS, residual=skip, out=skip, **OPTIONS) is skip
    assert_close(skip, EXPECTED)


def test_a_residual_must_be_like_the_result():
    with pytest.raises(
        ValueError, match=r"residual has shape \(2, 24, 20, 21\).*\(2, 24, 18, 19\)"
    ):
        kr.conv(X, W, residual=SKIP)
    with pytest.raises(TypeError, match="residual is float64"):
        kr.Conv(W, padding=1)(X, residual=SKIP.astype("d"))


def test_a_solver_that_knows_of_no_residual_is_not_asked(install):
    class Unaware:
        name, primitive = "toy.unaware", "conv"
        is_applicable = get_solution = hookimpl(lambda self: True)

    install(Unaware())
    with pytest.raises(ValueError, match="needs a problem without residual"):
        kr.conv(X, W, residual=SKIP, padding=1, solver="toy")

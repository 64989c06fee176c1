"""Inputs of several cache blocks, which the conformance kit's draws seldom are."""

import numpy as np
import pytest

from convolving import assert_all_give, channels_last, normal, reference


@pytest.mark.parametrize("layout", [np.ascontiguousarray, channels_last])
@pytest.mark.parametrize(
    ("x", "w", "options"),
    [
        ((2, 20, 171, 203), (9, 20, 3, 3), {"padding": 1}),
        ((2, 3, 411, 397), (18, 3, 5, 5), {"stride": 2, "padding": [(7, 2), (0, 3)]}),
        ((2, 40, 131, 157), (24, 40, 1, 1), {}),
        ((2, 40, 131, 157), (24, 40, 1, 1), {"stride": 2, "padding": 1}),
        ((2, 40, 131, 157), (40, 1, 3, 3), {"dilation": 3, "padding": 3, "groups": 40}),
        ((301, 24, 13, 11), (24, 4, 3, 3), {"padding": 1, "groups": 6}),
        ((1, 18, 100_003), (10, 18, 3), {"padding": 1}),
        ((1, 18, 3, 30_011), (10, 18, 3, 3), {"padding": 1}),
        ((1, 10, 37, 61, 59), (6, 10, 3, 3, 3), {"stride": (2, 1, 1), "padding": 1}),
    ],
    ids=str,
)
def test_every_solver_is_right_across_blocks(x, w, options, layout):
    arrays = layout(normal(*x)), normal(*w), normal(w[0])
    assert_all_give(reference(*arrays, **options), *arrays, **options)

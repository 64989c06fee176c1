"""The direct solvers on the shapes that they are for, which random draws seldom reach."""

import numpy as np
import pytest

import kernelry as kr
from convolving import assert_close, channels_last, data_gradient, normal, weight_gradient
from kernelry.problems import ConvBackwardData, ConvBackwardWeights, ConvProblem
from kernelry.testing import check_solver

CHANNELWISE = {
    "a last vector that overlaps": ((2, 21, 9, 33), (21, 1, 3, 3), {"groups": 21, "padding": 1}),
    "mostly padding": ((1, 16, 6, 7), (16, 1, 13, 3), {"groups": 16, "padding": (6, 1)}),
    "a wide multiplier": ((1, 3, 9, 17), (57, 1, 3, 3), {"groups": 3, "padding": 1}),
    "few filters": ((1, 37, 8, 19), (2, 37, 3, 3), {"padding": 1}),
    "uneven phases": ((1, 3, 23, 41), (18, 3, 5, 5), {"stride": 3, "padding": 2}),
    "dilated": ((1, 16, 9, 31), (16, 1, 3, 3), {"groups": 16, "dilation": 3, "padding": 2}),
    "a deep sum": ((1, 2, 2400), (2, 1, 2311), {"groups": 2, "padding": 5}),
}

PLANAR = {
    "several bands": ((1, 1, 75, 290), (1, 1, 3, 3), {"padding": 1}),
    "a long signal": ((2, 1, 9000), (1, 1, 37), {"padding": 18}),
    "uneven phases": ((1, 2, 47, 71), (3, 2, 11, 11), {"stride": 4, "padding": 2}),
    "a deep sum": ((1, 1, 2400), (1, 1, 2311), {"padding": 5}),
}


@pytest.mark.parametrize("w_channels_last", [False, True])
@pytest.mark.parametrize("case", CHANNELWISE)
def test_channelwise_conforms_in_each_direction(case, w_channels_last):
    x, w, options = CHANNELWISE[case]
    problem = ConvProblem.of(x, w, **options, channels_last=True, w_channels_last=w_channels_last)
    assert check_solver("direct.channelwise", [problem])
    assert check_solver("direct.channelwise_backward_data", [ConvBackwardData(problem)])
    assert check_solver("direct.channelwise_backward_weights", [ConvBackwardWeights(problem)])


@pytest.mark.parametrize("case", PLANAR)
def test_planar_conforms_in_each_direction(case):
    x, w, options = PLANAR[case]
    problem = ConvProblem.of(x, w, **options)
    assert check_solver("direct.planar", [problem])
    assert check_solver("direct.planar_backward_weights", [ConvBackwardWeights(problem)])


@pytest.mark.parametrize(
    ("x", "options"),
    [
        ((2, 32, 151, 90), {"stride": 2, "padding": 1}),
        ((1, 32, 33, 2100), {"stride": (5, 2), "padding": [(7, 0), (1, 1)]}),
        ((29, 32, 20, 20), {"padding": 1}),
    ],
    ids=["bands", "bands that no window reads", "images"],
)
def test_channelwise_gradients_transpose_channels_first_in_pieces(x, options):
    problem = ConvProblem.of(x, (32, 1, 3, 3), groups=32, **options)
    assert check_solver("direct.channelwise_backward_data", [ConvBackwardData(problem, bias=True)])
    assert check_solver("direct.channelwise_backward_weights", [ConvBackwardWeights(problem)])


def test_a_short_piece_of_a_dilated_signal_is_summed_like_the_others():
    problem = ConvProblem.of((1, 1024, 127), (1024, 4, 3), groups=256, dilation=16, padding=16)
    assert check_solver("direct.channelwise", [problem])


def test_rows_of_padding_count_only_where_they_meet_an_infinity():
    x, dy, w = normal(1, 16, 6, 7), normal(1, 16, 6, 7, seed=1), normal(16, 1, 13, 3)
    dy[0, 3, 0, 2] = w[5, 0, 1, 0] = w[6, 0, 6, 2] = np.inf
    x, dy, options = channels_last(x), channels_last(dy), {"groups": 16, "padding": (6, 1)}
    dw = kr.conv_backward_weights(x, dy, w.shape, solver="direct", **options)
    assert np.isnan(dw[3, 0, :6]).all()
    assert_close(dw, weight_gradient(x, dy, w.shape, **options))
    dx = kr.conv_backward_data(dy, w, x.shape, solver="direct.channelwise_backward_data", **options)
    assert np.isfinite(dx[0, 5, 1:]).all()
    assert_close(dx, data_gradient(dy, w, x.shape, **options))


@pytest.mark.parametrize("kind", ["channelwise", "planar"])
def test_a_weight_gradient_over_millions_of_pixels_does_not_drift(kind):
    x, dy = np.full((1, 1, 2050, 2050), 0.1, np.float32), np.ones((1, 1, 2048, 2048), np.float32)
    dw = kr.conv_backward_weights(x, dy, (1, 1, 3, 3), solver=f"direct.{kind}_backward_weights")
    np.testing.assert_allclose(dw, 0.1 * dy.size, rtol=1e-5)

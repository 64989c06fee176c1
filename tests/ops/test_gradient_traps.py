"""The inputs of `test_conv_traps` in the other directions, with each family forced."""

import numpy as np
import pytest
from numpy import inf, nan

import kernelry as kr
from convolving import (
    FAMILIES,
    STORES,
    assert_close,
    channels_last,
    data_gradient,
    every_family,
    line,
    normal,
    weight_gradient,
)

A, W = line(1, 2, 3, 4, 5), line(1, 10, 100)
X, DY, FILTERS = normal(1, 32, 28, 28), normal(1, 32, 28, 28, seed=1), normal(32, 32, 3, 3)

both_layouts = pytest.mark.parametrize("layout", [np.ascontiguousarray, channels_last])


def assert_all_give(expected, function, *arguments, **options):
    results = every_family(function, *arguments, **options)
    for family, found in results.items():
        assert_close(found, expected, f"{function.__name__} by {family}")
    return results


def check_data_gradient(dy, w, shape, expected=None, **options):
    if expected is None:
        expected = data_gradient(dy, w, shape, **options)
    return assert_all_give(expected, kr.conv_backward_data, dy, w, shape, **options)


def check_weight_gradient(x, dy, shape, expected=None, **options):
    if expected is None:
        expected = weight_gradient(x, dy, shape, **options)
    return assert_all_give(expected, kr.conv_backward_weights, x, dy, shape, **options)


def check_large(x=X, dy=DY, w=FILTERS, **options):
    options = {"padding": 1} | options
    return (
        check_data_gradient(dy, w, x.shape, **options),
        check_weight_gradient(x, dy, w.shape, **options),
    )


@both_layouts
def test_every_family_serves_every_direction(layout):
    forward = every_family(kr.conv, layout(X), FILTERS, padding=1)
    transposed = every_family(kr.conv_transpose, layout(X), FILTERS, stride=2)
    for results in forward, transposed, *check_large(layout(X), layout(DY)):
        assert list(results) == [None, *FAMILIES]


@both_layouts
@pytest.mark.parametrize("value", [nan, inf, 1e4, 1e8])
@pytest.mark.parametrize(("channels", "size"), [(1, 12), (32, 28)])
def test_one_odd_value_of_dy_reaches_only_its_nine_inputs(channels, size, value, layout):
    dy, w = np.ones((1, channels, size, size), "f"), np.ones((channels, channels, 3, 3), "f")
    dy[0, 0, 5, 5] = value
    taps = np.array([2, *[3] * (size - 2), 2.0])
    expected = np.tile(channels * np.outer(taps, taps), (1, channels, 1, 1))
    expected[..., 4:7, 4:7] += value - 1
    for results in (
        every_family(kr.conv_backward_data, layout(dy), w, dy.shape, padding=1),
        every_family(kr.conv_transpose, layout(dy), w, padding=1),
    ):
        for family, dx in results.items():
            np.testing.assert_allclose(dx, expected, rtol=1e-4, err_msg=family)


@both_layouts
@pytest.mark.parametrize("value", [nan, inf, 1e4, 1e8])
@pytest.mark.parametrize("odd", [0, 1], ids=["x", "dy"])
@pytest.mark.parametrize(("channels", "size"), [(1, 12), (32, 28)])
def test_an_odd_corner_reaches_only_the_weights_that_meet_it(channels, size, odd, value, layout):
    arrays = np.ones((2, 1, channels, size, size), "f")
    arrays[odd, 0, 0, 0, 0] = value
    shape = channels, channels, 3, 3
    expected = weight_gradient(*arrays, shape, padding=1)
    assert (expected[-1, -1] <= size**2).sum() >= (0 if odd else 5)
    results = every_family(kr.conv_backward_weights, *map(layout, arrays), shape, padding=1)
    for family, dw in results.items():
        np.testing.assert_allclose(dw, expected, rtol=1e-4, err_msg=family)


@both_layouts
@pytest.mark.parametrize("groups", [1, 32])
@pytest.mark.parametrize("stride", [1, 2])
def test_an_infinite_weight_reaches_only_the_inputs_that_it_read(stride, groups, layout):
    check_data_gradient(line(1, 2, 3), line(inf, 1, 1), (1, 1, 3), line(inf, inf, 5), padding=1)
    w = FILTERS[:, : 32 // groups].copy()
    w[7, 0, 0, 0] = inf
    dy, options = DY[..., ::stride, ::stride], {"padding": 1, "stride": stride, "groups": groups}
    expected = data_gradient(dy, w, X.shape, **options)
    assert np.isinf(expected).sum() == (28 // stride - 1) ** 2
    assert not np.isnan(expected).any()
    check_data_gradient(layout(dy), w, X.shape, expected, **options)


def test_padding_times_an_infinite_gradient_is_nan():
    check_weight_gradient(line(1, 2, 3), line(inf, 1, 1), W.shape, line(nan, inf, inf), padding=1)


@pytest.mark.parametrize("store", STORES)
def test_how_an_array_is_stored_changes_nothing(store):
    check_data_gradient(store(line(1, 2, 3)), store(W), A.shape, line(1, 12, 123, 230, 300))
    check_weight_gradient(store(A), store(line(1, 10, 100)), W.shape, line(321, 432, 543))
    assert_all_give(line(1, 12, 123, 230, 300), kr.conv_transpose, store(A[..., :3]), store(W))
    check_large(store(X), store(DY), store(FILTERS))
    assert_close(kr.conv_backward_bias(store(DY)), DY.sum((0, 2, 3), "d"))


def test_reversed_and_broadcast_views():
    check_large(X[..., ::-1], DY[:, ::-1], FILTERS[..., ::-1, :])
    check_large(dy=np.broadcast_to(np.float32(2), DY.shape))


def test_the_two_images_may_have_different_layouts():
    check_large(channels_last(X), DY, channels_last(FILTERS))
    check_large(X, channels_last(DY))


def test_the_strides_of_axes_with_one_element_are_ignored():
    odd = np.lib.stride_tricks.as_strided(np.arange(8, dtype="f"), (2, 4, 1, 1), (16, 4, 400, -12))
    check_large(odd, odd, np.ones((4, 4, 3, 3), "f"))


def test_an_empty_batch():
    x, w, dy = normal(0, 3, 8, 8), normal(4, 3, 3, 3), normal(0, 4, 6, 6)
    check_data_gradient(dy, w, x.shape, x)
    check_weight_gradient(x, dy, w.shape, np.zeros(w.shape))
    assert_all_give(x, kr.conv_transpose, dy, w)
    assert kr.conv_backward_bias(dy, out=np.ones(4, "f")).tolist() == [0] * 4


@pytest.mark.parametrize("family", FAMILIES)
def test_out_may_overlap_an_input(family):
    dy = DY.copy()
    assert kr.conv_backward_data(dy, FILTERS, X.shape, padding=1, solver=family, out=dy) is dy
    assert_close(dy, data_gradient(DY, FILTERS, X.shape, padding=1))
    x = X.copy()
    out = x.ravel()[: FILTERS.size].reshape(FILTERS.shape)
    kr.conv_backward_weights(x, DY, FILTERS.shape, padding=1, solver=family, out=out)
    assert_close(out, weight_gradient(X, DY, FILTERS.shape, padding=1))


def test_a_call_sees_changed_arrays():
    x, w = X.copy(), FILTERS.copy()
    check_large(x, w=w)
    x[0, 5, 5, 5] = w[5, 5, 1, 1] = 20
    check_large(x, w=w)


@both_layouts
def test_padding_wider_than_the_window(layout):
    dy = line(*range(1, 8))
    check_data_gradient(dy, line(1, 10), (1, 1, 2), line(34, 45), padding=3)
    check_weight_gradient(line(1, 2), dy, (1, 1, 2), line(14, 11), padding=3)
    check_large(layout(X), layout(normal(1, 32, 44, 44)), padding=9)


def test_same_padding_puts_the_odd_zero_at_the_end():
    ramp, w = line(1, 2, 3, 4), line(1, 10)
    check_data_gradient(ramp, w, ramp.shape, line(1, 12, 23, 34), padding="same")
    check_data_gradient(ramp, w, ramp.shape, line(2, 3, 14, 20), padding="same", dilation=3)
    check_weight_gradient(ramp, ramp, w.shape, line(30, 20), padding="same")
    check_large(w=normal(32, 32, 2, 2), padding="same")


@both_layouts
def test_gaps_and_tails_of_a_stride_are_written(layout):
    expected = line(1, 10, 0, 2, 20, 0, 0)
    check_data_gradient(line(1, 2), line(1, 10), (1, 1, 7), expected, stride=3)
    dy, w = layout(DY[..., :9, :9]), normal(32, 32, 2, 2)
    expected = data_gradient(dy, w, X.shape, stride=3)
    for family in every_family(kr.conv_backward_data, dy, w, X.shape, stride=3):
        out = layout(np.full(X.shape, nan, "f"))
        kr.conv_backward_data(dy, w, X.shape, stride=3, solver=family, out=out)
        assert_close(out, expected, family)


@both_layouts
def test_inputs_that_a_stride_skips_do_not_reach_the_weights(layout):
    x = line(1, 2, nan, 4, 5, nan, nan)
    check_weight_gradient(x, line(1, 2), (1, 1, 2), line(9, 12), stride=3)
    x = X.copy()
    x[..., 2::3, :] = x[..., 2::3] = x[..., -1] = nan
    results = check_weight_gradient(layout(x), layout(DY[..., :9, :9]), (32, 32, 2, 2), stride=3)
    assert np.isfinite(results[None]).all()


def test_output_padding_is_computed_like_any_output():
    arrays, options = (line(1, 2), W, np.float32([0.5])), {"stride": 2, "padding": 1}
    expected = line(10.5, 102.5, 20.5, 200.5)
    assert_all_give(expected, kr.conv_transpose, *arrays, output_padding=1, **options)
    with pytest.raises(ValueError, match="output_padding=2 must be below the stride"):
        kr.conv_transpose(*arrays, output_padding=2, **options)


@both_layouts
def test_a_depthwise_multiplier(layout):
    x, w = np.float32([[[1], [10]]]), np.float32([1, 2, 3, 4]).reshape(4, 1, 1)
    dy = layout(w.reshape(1, 4, 1))
    check_data_gradient(dy, w, x.shape, [[[5], [25]]], groups=2)
    check_weight_gradient(layout(x), dy, w.shape, [[[1]], [[2]], [[30]], [[40]]], groups=2)
    check_large(layout(X), layout(normal(1, 64, 28, 28)), normal(64, 1, 3, 3), groups=32)


def test_float16_is_summed_in_a_wider_type():
    large, ones = line(60000, 60000, -60000, -59968, dtype="float16"), np.ones((1, 1, 4), "float16")
    check_weight_gradient(large, ones, (1, 1, 1), line(32))
    for family, dx in every_family(
        kr.conv_backward_data, large, ones, (1, 1, 1), padding=3
    ).items():
        # A transform rounds in float32 what is 2000 times larger.
        assert dx == pytest.approx(32, abs=0.25 if family in ("winograd", "fft") else 0)
    assert kr.conv_backward_bias(large) == 32
    ones = np.ones((1, 1, 64, 64), "float16")
    check_weight_gradient(ones, ones / 4096, (1, 1, 1, 1), [[[[1]]]])


@pytest.mark.parametrize(("channels", "size", "taps"), [(1, 2048, 1), (1, 2048, 3), (16, 1024, 3)])
def test_a_sum_over_millions_of_pixels_does_not_drift(channels, size, taps):
    x = channels_last(np.full((1, channels, size + taps - 1, size + taps - 1), 0.1, "f"))
    dy = channels_last(np.ones((1, channels, size, size), "f"))
    for family in None, *FAMILIES[channels > 1 :]:
        if (family, taps) != ("winograd", 1):
            dw = kr.conv_backward_weights(x, dy, (channels, channels, taps, taps), solver=family)
            rtol = 1e-4 if family in (None, "winograd", "fft") and taps > 1 else 1e-5
            np.testing.assert_allclose(dw, 0.1 * size**2, rtol=rtol, err_msg=family)
    np.testing.assert_allclose(kr.conv_backward_bias(x), 0.1 * x[0, 0].size, rtol=1e-5)


def test_subnormal_values_give_the_right_result_or_zero():
    tiny = DY * np.float32(1e-40)
    for function, definition, *arguments in (
        (kr.conv_backward_data, data_gradient, tiny, FILTERS, X.shape),
        (kr.conv_backward_weights, weight_gradient, X, tiny, FILTERS.shape),
    ):
        expected = definition(*arguments, padding=1)
        for family, found in every_family(function, *arguments, padding=1).items():
            assert abs(found - expected).max() <= abs(expected).max(), family


@both_layouts
def test_an_image_has_the_same_gradient_alone_and_in_a_batch(layout):
    batch = layout(normal(8, 32, 14, 14))
    alone = every_family(kr.conv_transpose, batch[3:4], FILTERS, stride=2)
    for family, dx in every_family(kr.conv_transpose, batch, FILTERS, stride=2).items():
        assert_close(dx[3:4], alone[family], family)


@both_layouts
@pytest.mark.parametrize("stride", [1, 2])
def test_the_number_of_threads_changes_no_bit(stride, layout):
    x, dy = layout(normal(6, 32, 56, 56)), layout(normal(6, 32, 56 // stride, 56 // stride))
    results, options = [], {"padding": 1, "stride": stride}
    for threads in 1, 2:
        kr.set_num_threads(threads)
        results.append([
            gradient.tobytes()
            for family in FAMILIES[1:]
            for gradient in (
                kr.conv_backward_data(dy, FILTERS, x.shape, solver=family, **options),
                kr.conv_backward_weights(x, dy, FILTERS.shape, solver=family, **options),
            )
        ])  # fmt: skip
    assert [one == two for one, two in zip(*results)] == [True] * len(results[0])


@pytest.mark.parametrize("value", [1e4, 1e8])
@pytest.mark.parametrize("where", [np.s_[0, :, 0, 0], np.s_[..., 0], np.s_[0, 3, 0, :8]], ids=str)
def test_many_outliers_in_dy_spare_the_weights_that_read_only_padding_there(where, value):
    dy = channels_last(DY)
    dy[where] = value
    arguments, absolute = (channels_last(X), dy, FILTERS.shape), (abs(X), abs(dy), FILTERS.shape)
    expected, yardstick = (weight_gradient(*each, padding=1) for each in (arguments, absolute))
    for family, dw in every_family(kr.conv_backward_weights, *arguments, padding=1).items():
        assert (abs(dw - expected) <= 1e-4 * yardstick).all(), family


def test_windows_that_hold_only_padding():
    options = {"stride": 17, "padding": 40, "dilation": 2}
    x, dy = normal(2, 17, 7), normal(2, 20, 5)
    check_data_gradient(dy, normal(20, 17, 3), x.shape, np.zeros(x.shape), **options)
    check_weight_gradient(x, dy, (20, 17, 3), np.zeros((20, 17, 3)), **options)

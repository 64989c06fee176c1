"""Inputs on which other libraries went wrong. Every solver that accepts one must get it right."""

import attrs
import numpy as np
import pytest
from numpy import inf, nan

import kernelry as kr
from convolving import (
    STORES,
    assert_all_give,
    assert_close,
    channels_last,
    every_solver,
    line,
    normal,
    reference,
)
from kernelry.problems import ConvProblem
from kernelry.problems.activations import ACTIVATIONS
from kernelry.runtime.devices import cpu
from kernelry.runtime.loading import load_prepared
from kernelry.solvers import PythonStep
from kernelry.tuning.choose import choose, context_for

A, W = line(1, 2, 3, 4, 5), line(1, 10, 100)
LARGE_X, LARGE_W = normal(1, 64, 28, 28), normal(64, 64, 3, 3)
"""A layer for which Winograd is chosen."""

both_layouts = pytest.mark.parametrize("layout", [np.ascontiguousarray, channels_last])


def large_problem(x):
    last = cpu().describe(x).channels_last
    return ConvProblem.of(x.shape, LARGE_W.shape, padding=1, channels_last=last)


@both_layouts
def test_winograd_is_chosen_for_the_large_layer(layout):
    problem = large_problem(layout(LARGE_X))
    assert choose(problem, context_for(problem, prepared=True)).solver.family == "winograd"


@both_layouts
@pytest.mark.parametrize("value", [nan, inf, -inf, 1e4, 1e8])
@pytest.mark.parametrize(("channels", "size"), [(1, 12), (64, 28)])
def test_one_odd_input_reaches_only_its_nine_outputs(channels, size, value, layout):
    x, w = np.ones((1, channels, size, size), "f"), np.ones((channels, channels, 3, 3), "f")
    x[0, 0, 5, 5] = value
    taps = np.array([2, *[3] * (size - 2), 2.0])
    expected = np.tile(channels * np.outer(taps, taps), (1, channels, 1, 1))
    expected[..., 4:7, 4:7] += value - 1
    for how, y in every_solver(layout(x), w, padding=1).items():
        np.testing.assert_allclose(y, expected, rtol=1e-4, err_msg=how)


def test_padding_times_an_infinite_weight_is_nan():
    assert_all_give(line(nan, inf, inf), line(1, 2, 3), line(inf, 1, 1), padding=1)


@both_layouts
@pytest.mark.parametrize("groups", [1, 64])
def test_padding_times_an_infinite_weight_is_nan_in_a_large_layer(groups, layout):
    w = LARGE_W[:, : 64 // groups].copy()
    w[7, 0, 0, 0] = inf
    expected = reference(LARGE_X, w, padding=1, groups=groups)
    assert np.isnan(expected).sum() == 28 + 27
    assert_all_give(expected, layout(LARGE_X), w, padding=1, groups=groups)


def test_fused_relu_keeps_nan():
    assert_all_give(line(nan, 0), line(nan, -inf), line(1), activation="relu")
    x = channels_last(LARGE_X)
    x[0, 3, 5, 5], x[0, 9, 20, 20] = nan, -inf
    options = {"padding": 1, "activation": "relu"}
    assert_all_give(reference(x, LARGE_W, **options), x, LARGE_W, **options)


def falls_back(x, w):
    problem, reached = large_problem(x), []
    context = context_for(problem, prepared=True)
    solution = choose(problem, context, "winograd").solution
    steps = [
        PythonStep(lambda: reached.append(True), {}, step.when) if step.when else step
        for step in solution.steps
    ]
    program = load_prepared(attrs.evolve(solution, steps=steps), ["y", "x"], {"w": w}, context)
    program((cpu().empty(problem.outputs["y"]), x))
    return bool(reached)


ORDINARY = {
    "normal": lambda a: a,
    "after a relu": lambda a: np.maximum(a, 0),
    "one in a hundred is not zero": lambda a: np.maximum(a - 2.3, 0),
    "dead channels": lambda a: a * (np.arange(64) % 4 == 0).reshape(-1, 1, 1),
    "half of the image is blank": lambda a: a * (np.arange(a.shape[-1]) < a.shape[-1] // 2),
    "zeros": np.zeros_like,
    "constant": np.ones_like,
    "far from zero": lambda a: a + 128,
    "large": lambda a: a * 1e8,
    "small": lambda a: a * 1e-8,
}


@both_layouts
@pytest.mark.parametrize("kind", ORDINARY)
def test_ordinary_data_does_not_make_winograd_fall_back(kind, layout):
    assert not falls_back(layout(ORDINARY[kind](LARGE_X).astype("f")), LARGE_W)
    assert not falls_back(layout(LARGE_X), ORDINARY[kind](LARGE_W).astype("f"))


def test_weights_that_decayed_in_training_do_not_make_winograd_fall_back():
    alive = (np.arange(64) % 2 == 0).reshape(-1, 1, 1)
    assert not falls_back(LARGE_X, (LARGE_W * np.where(alive, 1, 1e-12)).astype("f"))


def test_the_long_tail_of_an_activation_does_not_make_winograd_fall_back():
    assert not falls_back(ACTIVATIONS["gelu"](5.0 * LARGE_X).astype("f"), LARGE_W)


@both_layouts
def test_outliers_that_come_in_groups_make_winograd_fall_back(layout):
    x, w = LARGE_X.copy(), LARGE_W.copy()
    x[:, :, : x.shape[2] // 5], w[:, :, 0, 0] = 1e4, 1e4 * abs(w).mean()
    assert falls_back(layout(x), LARGE_W)
    assert falls_back(layout(LARGE_X), w)


@both_layouts
def test_an_outlier_among_zeros_makes_winograd_fall_back(layout):
    x = np.maximum(LARGE_X, 0)
    x[0, 5, 9, 9] = 1e4 * x[x > 0].mean()
    assert falls_back(layout(x), LARGE_W)


@pytest.mark.parametrize("store", STORES)
def test_how_an_array_is_stored_changes_nothing(store):
    assert_all_give(line(321, 432, 543), store(A), W)
    assert_all_give(line(321, 432, 543), A, store(W))
    bias = normal(64)
    expected = reference(LARGE_X, LARGE_W, bias, padding=1)
    assert_all_give(expected, store(LARGE_X), store(LARGE_W), store(bias), padding=1)


def test_reversed_views():
    assert_all_give(line(345, 234, 123), A[..., ::-1], W)
    assert_all_give(line(123, 234, 345), A, W[..., ::-1])


def test_a_broadcast_input():
    assert_all_give(line(222, 222, 222), np.broadcast_to(np.float32(2), (1, 1, 5)), W)
    x = np.broadcast_to(LARGE_X[:, :1], LARGE_X.shape)
    assert_all_give(reference(x, LARGE_W), x, LARGE_W)


def test_fortran_order():
    x, w = np.arange(9, dtype="f").reshape(1, 1, 3, 3), np.array([[[[1, 2], [3, 4]]]], "f")
    assert_all_give([[[[27, 37], [57, 67]]]], np.asfortranarray(x), w)
    assert_all_give([[[[27, 37], [57, 67]]]], x, np.asfortranarray(w))


def test_the_strides_of_axes_with_one_element_are_ignored():
    strided = np.lib.stride_tricks.as_strided
    x = strided(np.arange(8, dtype="f"), (2, 4, 1, 1), (16, 4, 400, -12))
    assert_all_give([[[[6]]], [[[22]]]], x, np.ones((1, 4, 3, 3), "f"), padding=1)
    x = strided(LARGE_X, strides=(-12, *LARGE_X.strides[1:]))
    assert_all_give(reference(LARGE_X, LARGE_W), x, LARGE_W)


def test_an_empty_batch():
    assert_all_give(np.empty((0, 4, 6, 6)), normal(0, 3, 8, 8), normal(4, 3, 3, 3))
    assert_all_give(np.empty((0, 64, 26, 26)), LARGE_X[:0], LARGE_W)


@pytest.mark.parametrize("shift", [0, 2])
@pytest.mark.parametrize(("values", "w"), [(A, W), (LARGE_X, LARGE_W)], ids=["small", "large"])
def test_out_may_overlap_the_input(values, w, shift):
    memory = np.zeros(values.size + shift, "f")
    x, out = memory[: values.size].reshape(values.shape), memory[shift:].reshape(values.shape)
    for how in every_solver(values, w, padding=1):
        name, _, mode = how.partition(", ")
        options = {"padding": 1, "solver": None if name == "None" else name}
        x[...] = values
        y = kr.conv(x, w, out=out, **options) if mode == "plain" else kr.Conv(w, **options)(x, out)
        assert y is out
        assert_close(out, reference(values, w, padding=1), how)


def test_a_plain_call_sees_changed_weights():
    w, large = W.copy(), LARGE_W.copy()
    assert_all_give(line(321, 432, 543), A, w)
    assert_all_give(reference(LARGE_X, large), LARGE_X, large)
    w[0, 0, 1] = large[5, 5, 1, 1] = 20
    assert_all_give(line(341, 462, 583), A, w)
    assert_all_give(reference(LARGE_X, large), LARGE_X, large)


@both_layouts
def test_padding_wider_than_the_window(layout):
    expected = line(0.5, 0.5, 10.5, 21.5, 2.5, 0.5, 0.5)
    assert_all_give(expected, layout(line(1, 2)), line(1, 10), np.float32([0.5]), padding=3)
    arguments = layout(LARGE_X), LARGE_W, normal(64)
    assert_all_give(reference(*arguments, padding=9), *arguments, padding=9)


def test_same_padding_puts_the_odd_zero_at_the_end():
    x, w = line(1, 2, 3, 4), line(1, 10)
    assert_all_give(line(21, 32, 43, 4), x, w, padding="same")
    assert_all_give(line(30, 41, 2, 3), x, w, padding="same", dilation=3)
    w = normal(64, 64, 2, 2)
    assert_all_give(reference(LARGE_X, w, padding=[(0, 1)]), LARGE_X, w, padding="same")


@both_layouts
def test_a_depthwise_multiplier(layout):
    x, w = np.float32([[[1], [10]]]), np.float32([1, 2, 3, 4]).reshape(4, 1, 1)
    assert_all_give([[[1], [2], [30], [40]]], layout(x), w, groups=2)
    w = normal(128, 1, 3, 3)
    assert_all_give(reference(LARGE_X, w, groups=64), layout(LARGE_X), w, groups=64)


def test_float16_is_summed_in_a_wider_type():
    x = line(60000, 60000, -60000, -59968, dtype="float16")
    assert_all_give(line(32), x, np.ones((1, 1, 4), "float16"))
    ones = np.ones((1, 1, 64, 64), "float16")
    assert_all_give([[[[1]]]], ones, ones / 4096)


def test_subnormal_weights_give_the_right_result_or_zero():
    w = LARGE_W * np.float32(1e-40)
    expected = reference(LARGE_X, w)
    for how, y in every_solver(LARGE_X, w).items():
        assert abs(y - expected).max() <= abs(expected).max(), how


@both_layouts
def test_an_image_gives_the_same_result_alone_and_in_a_batch(layout):
    batch = layout(normal(8, 64, 14, 14))
    alone = every_solver(batch[3:4], LARGE_W, padding=1)
    for how, y in every_solver(batch, LARGE_W, padding=1).items():
        assert_close(y[3:4], alone[how], how)


@both_layouts
@pytest.mark.parametrize("images", [1, 8])
def test_the_number_of_threads_changes_no_bit(images, layout):
    x, results = layout(normal(images, 64, 14, 14)), []
    for threads in 1, 2:
        kr.set_num_threads(threads)
        results.append(every_solver(x, LARGE_W, padding=1))
    assert [how for how, y in results[0].items() if not np.array_equal(y, results[1][how])] == []

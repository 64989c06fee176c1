"""A convolution's shape rules, its text and its reference."""

import itertools

import numpy as np
import pytest

from convolving import normal, reference
from kernelry import ArgumentError
from kernelry.problems import ConvProblem
from kernelry.testing import draw_problems


def from_text(text):
    return ConvProblem.from_fields(dict(word.split("=") for word in text.split()[1:]))


@pytest.mark.parametrize(
    ("options", "padding", "size"),
    [
        ({}, ((0, 0), (0, 0)), (8, 6)),
        ({"padding": "valid"}, ((0, 0), (0, 0)), (8, 6)),
        ({"padding": (1, 2)}, ((1, 1), (2, 2)), (10, 10)),
        ({"padding": ((1, 2), 0)}, ((1, 2), (0, 0)), (11, 6)),
        ({"padding": "same"}, ((1, 1), (1, 2)), (10, 9)),
        ({"padding": "same", "stride": 2}, ((0, 1), (1, 2)), (5, 5)),
        ({"padding": "same", "stride": 5}, ((0, 0), (0, 0)), (2, 2)),
        ({"stride": (3, 1), "dilation": 2}, ((0, 0), (0, 0)), (2, 3)),
    ],
)
def test_padding_and_output_size(options, padding, size):
    problem = ConvProblem.of((2, 3, 10, 9), (4, 3, 3, 4), **options)
    assert (problem.padding, problem.y) == (padding, (2, 4, *size))


def test_every_problem_reads_back_from_its_text(registry):
    for solver in registry.select("naive"):
        for problem in itertools.islice(draw_problems(solver), 300):
            assert registry.reader.read(str(problem)) == [problem]


def test_a_transposed_convolution_is_written_like_the_call(registry):
    text = "conv_transpose x=1x8x5x5 w=8x3x4x4 stride=2 padding=1 output_padding=1 bias=true"
    (problem,) = registry.reader.read(text)
    assert str(problem) == "conv_backward_data x=1x3x11x11 w=8x3x4x4 stride=2 padding=1 bias=true"


@pytest.mark.parametrize("word", ["activation=relu", "bias=true", "residual=true", "dtype=int8"])
def test_a_weight_gradient_takes_nothing_fused_and_no_integers(registry, word):
    with pytest.raises((ValueError, TypeError), match="conv_backward_weights"):
        registry.reader.read(f"conv_backward_weights x=1x1x5 w=1x1x3 {word}")


def test_the_text_leaves_out_defaults():
    problem = ConvProblem.of((1, 64, 56, 56), (64, 64, 3, 3), padding=(1, 1), stride=[1, 1])
    assert str(problem) == "conv x=1x64x56x56 w=64x64x3x3 padding=1"
    assert problem.flops == 2 * 64 * 56 * 56 * 64 * 9


@pytest.mark.parametrize("padding", ["1:2x0", "1:2,0:0", "((1,2),(0,0))", "[[1,2],[0,0]]"])
def test_uneven_padding_as_text(padding):
    assert from_text(f"conv x=1x1x5x5 w=1x1x3x3 padding={padding}").padding == ((1, 2), (0, 0))


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("x=1x1x5", "conv needs w"),
        ("x=1 w=1x1x3", "x has shape"),
        ("x=1x1x w=1x1x3", "x='1x1x' must be whole numbers"),
        ("x=-1x1x5 w=1x1x3", "x has shape"),
        ("x=1x1x5 w=1x1x3 pad=1", "field='pad' is unknown; use one of x, w, stride"),
        ("x=1x1x5 w=1x1x3 groups=1x1", "must be one number"),
        ("x=1x1x5 w=1x1x3 bias=maybe", "bias='maybe'"),
        ("x=1x1x5 w=1x1x3 layout=CHWN", "layout='CHWN'"),
        ("x=1x1x5 w=1x1x3 padding=1:2:3", "before, after"),
        ("x=1x1x5 w=1x1x3 padding=", "padding=''"),
        ("x=999999999x1x999999999 w=1x1x3", r"2\^48"),
    ],
)
def test_bad_text_is_refused(words, message):
    with pytest.raises(ArgumentError, match=message):
        from_text(f"conv {words}")


def test_the_reference_follows_the_definition():
    x, w, bias = normal(2, 4, 7, 6), normal(6, 2, 3, 2), normal(6)
    padding = (4, 1), (0, 2)
    y = reference(x, w, bias, stride=(2, 1), padding=padding, dilation=(1, 3), groups=2)
    assert y.shape == (2, 6, 5, 5)
    padded = np.pad(x.astype(float), [(0, 0), (0, 0), *padding])
    for n, k, i, j in np.ndindex(y.shape):
        window = padded[n, k // 3 * 2 :, 2 * i :, j::3][:2, :3, :2]
        assert y[n, k, i, j] == pytest.approx((window * w[k]).sum() + bias[k], abs=1e-12)


def test_the_yardstick_does_not_cancel():
    problem = ConvProblem.of((1, 1, 2), (1, 1, 2), bias=True, activation="tanh")
    inputs = {"x": np.array([[[3, -2]]]), "w": np.array([[[1, 1]]]), "bias": np.array([-1])}
    assert problem.reference(inputs)["y"].item() == 0
    assert problem.yardstick(inputs)["y"].item() == 6

"""Resampling and its gradient."""

import itertools
import math
from fractions import Fraction

import numpy as np
import pytest

import kernelry as kr
from differences import assert_gradient
from kernelry.problems import Resample, ResampleBackward, grids, resampling
from kernelry.problems.tensor import numpy_dtype
from kernelry.testing import check_solver
from kernelry.tuning.choose import context_for

METHODS = "resampling.channels", "resampling.rows"
NAN, INF = math.nan, math.inf


def normal(*shape):
    return np.random.default_rng(0).standard_normal(shape)


def signal(*values, dtype="float32"):
    return np.array([[values]], numpy_dtype(dtype))


def channels_last(x):
    return np.moveaxis(np.moveaxis(x, 1, -1).copy(), -1, 1)


@pytest.mark.parametrize("solver", METHODS)
@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({"size": 6}, [0, 4, 4, 8, 12, 12]),
        ({"size": 2}, [4, 12]),  # Both are ties.
        ({"size": 6, "mode": "nearest_floor"}, [0, 0, 4, 8, 8, 12]),
        ({"size": 3, "align_corners": True}, [0, 8, 12]),
        ({"scale": 2, "mode": "linear"}, [0, 1, 3, 5, 7, 9, 11, 12]),
        ({"scale": 0.625, "mode": "linear"}, [1.2, 7.6]),
        ({"size": 2, "mode": "linear"}, [2, 10]),
        ({"size": 5, "mode": "linear", "align_corners": True}, [0, 3, 6, 9, 12]),
        ({"size": 1, "mode": "linear", "align_corners": True}, [0]),
    ],
)
def test_values_by_hand(solver, options, expected):
    y = kr.resample(signal(0, 4, 8, 12), **options, solver=solver)
    np.testing.assert_allclose(y, signal(*expected), rtol=1e-6)


@pytest.mark.parametrize(
    ("mode", "theirs", "corners"),
    [
        ("nearest", "nearest-exact", None),
        ("nearest_floor", "nearest", None),
        ("bilinear", "bilinear", False),
        ("bilinear", "bilinear", True),
    ],
)
def test_values_and_gradients_are_those_of_torch(torch, mode, theirs, corners):
    x, options = normal(2, 19, 7, 11), {"mode": mode, "align_corners": bool(corners)}
    targets = [((15, 23), None), ((3, 5), None), (None, (2.37, 0.61)), (None, 2)]
    targets += [(None, (1.07, 3))] * (mode == "bilinear")
    for (size, scale), arrange in itertools.product(targets, (np.asarray, channels_last)):
        leaf = torch.tensor(x, requires_grad=True)
        y = torch.nn.functional.interpolate(leaf, size, scale, theirs, corners)
        dy = normal(*y.shape)
        y.backward(torch.tensor(dy))
        found = kr.resample(arrange(x), size, scale=scale, **options)
        np.testing.assert_allclose(found, y.detach(), atol=1e-12)
        assert found.strides == arrange(dy).strides
        if scale != (1.07, 3):  # There, torch's gradient need not be that of its forward pass.
            dx = kr.resample_backward(arrange(dy), x.shape, scale=scale, **options)
            np.testing.assert_allclose(dx, leaf.grad, atol=1e-12)


@pytest.mark.parametrize("mode", ["nearest", "linear"])
@pytest.mark.parametrize(("shape", "scale"), [((1, 2, 5), 2.3), ((1, 2, 2, 5, 3), (2, 0.5, 1.7))])
def test_the_gradient_matches_finite_differences(mode, shape, scale):
    def forward(x):
        return kr.resample(x, scale=scale, mode=mode)

    x = normal(*shape)
    dy = normal(*forward(x).shape)
    assert_gradient(kr.resample_backward(dy, shape, scale=scale, mode=mode), forward, x, dy)


@pytest.mark.parametrize("solver", METHODS)
def test_only_what_is_weighed_spreads(solver):
    options = {"mode": "linear", "align_corners": True}
    y = kr.resample(signal(1, NAN, 3, INF), 7, **options, solver=solver)
    np.testing.assert_array_equal(y, signal(1, NAN, NAN, NAN, 3, INF, INF))
    dx = kr.resample_backward(
        signal(NAN, 0, 1, 0, INF), (1, 1, 3), **options, solver=f"{solver}_backward"
    )
    np.testing.assert_array_equal(dx, signal(NAN, 1, INF))


@pytest.mark.parametrize("solver", METHODS)
@pytest.mark.parametrize("dtype", ["float16", "bfloat16"])
def test_nearest_copies_bits(solver, dtype):
    bits = np.arange(1 << 16, dtype=np.uint16).reshape(1, 1, -1)
    y = kr.resample(bits.view(numpy_dtype(dtype)), scale=2, solver=solver)
    np.testing.assert_array_equal(y.view(np.uint16), bits.repeat(2, -1))


@pytest.mark.parametrize(
    ("inputs", "outputs"), [(1_000_003, 700_001), (26, 3003), (600_000, 90_000)]
)
def test_nearest_has_no_rounding_errors(inputs, outputs):
    y = kr.resample(np.arange(inputs, dtype=np.float32)[None, None], outputs)
    np.testing.assert_array_equal(y[0, 0], (2 * np.arange(outputs) + 1) * inputs // (2 * outputs))


def test_positions_may_overflow_64_bits():
    x, scale = np.arange(400_000, dtype=np.float32)[None, None], math.pi / 2
    y, exact = kr.resample(x, scale=scale), grids.as_fraction(scale)
    places = range(0, y.size, 997)
    assert y[0, 0, places].tolist() == [math.floor((o + Fraction(1, 2)) / exact) for o in places]


def test_long_sums_neither_drift_nor_overflow():
    dy = np.full((1, 1, 1_000_000), 0.1, np.float32)
    dx = kr.resample_backward(dy, (1, 1, 2), mode="linear")
    np.testing.assert_allclose(dx, signal(5e4, 5e4), rtol=1e-6)
    dy = signal(60000, 60000, -60000, -59968, dtype="float16")
    assert kr.resample_backward(dy, (1, 1, 1)).item() == 32


@pytest.mark.parametrize("kind", [Resample, ResampleBackward])
@pytest.mark.parametrize(
    ("inputs", "outputs"), [(10**9 + 7, 1_500_000_001), (3, 10**9), (10**9, 3)]
)
def test_a_long_signal_needs_no_long_table(registry, kind, inputs, outputs):
    problem = kind(x=(1, 1, inputs), size=outputs, mode="linear")
    context = context_for(problem)
    solvers = [s for s in registry.select("resampling") if s.primitive == kind.primitive]
    solutions = [
        s.solution(problem, context, None) for s in solvers if s.is_applicable(problem, context)
    ]
    assert max(solution.workspace(1) for solution in solutions) < 1 << 20


@pytest.mark.parametrize(
    "text",
    [
        "x=1x2x60x1500 size=97x2300",
        "x=1x3x300x900 size=70x1300 layout=NHWC",
        "x=2x83x30x31 size=47x40 layout=NHWC",
        "x=1x2x3x2 size=500x400",
    ],
)
def test_problems_of_many_tasks(registry, text):
    (problem,) = registry.reader.read(f"resample mode=linear {text}")
    assert len(check_solver("resampling", [problem, *problem.gradients()])) >= 4


def test_another_rule_needs_only_its_line(monkeypatch):
    """These put positions further beyond the edges than any of the modes do."""
    monkeypatch.setitem(grids.ROUNDINGS, "ceil", lambda unit: unit - 1)
    monkeypatch.setitem(resampling.MODES, "early", ("half_pixel", "floor"))
    monkeypatch.setitem(resampling.MODES, "late", ("asymmetric", "ceil"))
    problems = [Resample(x=(1, 2, 23), size=140, mode=mode) for mode in ("early", "late")]
    assert check_solver("resampling", problems + [p.gradients()[0] for p in problems])


def test_any_strides():
    x = normal(2, 3, 8, 10).astype(np.float32)[:, ::-1, ::2, ::-1]
    room = np.zeros((2, 3, 9, 14), np.float32)
    kr.resample(x, (9, 7), mode="linear", out=room[..., ::2])
    np.testing.assert_allclose(
        room[..., ::2], kr.resample(x.copy(), (9, 7), mode="linear"), atol=1e-6
    )
    assert not room[..., 1::2].any()


def test_an_empty_batch():
    assert kr.resample(np.zeros((0, 3, 4, 4)), scale=2).shape == (0, 3, 8, 8)
    assert kr.resample_backward(np.zeros((0, 3, 8)), (0, 3, 4)).shape == (0, 3, 4)


@pytest.mark.parametrize(
    ("shape", "options", "message"),
    [
        ((1, 2, 4), {}, "size and scale are both missing"),
        ((1, 2, 4), {"size": 8, "scale": 2}, "size=8 and scale=2 are both given"),
        ((1, 2, 4), {"size": 0}, "size=0 must be from 1"),
        ((1, 2, 4), {"size": 2.5}, "size=2.5 must be a whole number"),
        ((1, 2, 4), {"size": (2, 3)}, r"size=\(2, 3\) has 2 values"),
        ((1, 2, 4), {"scale": 0.2}, "scale=0.2 does not fit"),
        ((1, 2, 4), {"scale": INF}, "scale=inf does not fit"),
        ((1, 2, 4), {"scale": NAN}, "scale=nan must be a number"),
        ((1, 2, 4), {"size": 8, "mode": "cubic"}, "mode='cubic' is unknown"),
        ((1, 2, 4), {"size": 8, "align_corners": "yes"}, "must be True or False"),
        ((1, 2, 0), {"size": 8}, r"x has shape \(1, 2, 0\)"),
        ((2, 4), {"size": 8}, "one to three spatial axes"),
    ],
)
def test_bad_arguments(shape, options, message):
    with pytest.raises((kr.ArgumentError, kr.ArgumentTypeError), match=message):
        kr.resample(np.zeros(shape), **options)


def test_a_gradient_must_fit_its_input():
    with pytest.raises(kr.ArgumentError, match=r"does not fit input_shape=\(1, 3, 4\)"):
        kr.resample_backward(np.zeros((1, 2, 8)), (1, 3, 4))
    with pytest.raises(kr.ArgumentError, match=r"scale=3 makes \(12,\) .* not \(8,\)"):
        kr.resample_backward(np.zeros((1, 2, 8)), (1, 2, 4), scale=3)


@pytest.mark.parametrize(
    ("given", "text"),
    [
        ("x=1x3x8x8 scale=2 mode=bilinear", "x=1x3x8x8 size=16 mode=linear"),
        ("x=1x3x8x10 scale=1.3x0.3", "x=1x3x8x10 size=10x3 scale=1.3x0.3"),
        ("x=1x3x8 scale=1.3 align_corners=1", "x=1x3x8 size=10 align_corners=true"),
    ],
)
def test_the_text_reads_back(registry, given, text):
    (problem,) = registry.reader.read(f"resample {given}")
    (gradient,) = problem.gradients()
    assert (str(problem), str(gradient)) == (f"resample {text}", f"resample_backward {text}")
    assert registry.reader.read(str(gradient)) == [gradient]

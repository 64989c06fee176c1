"""The FFT family on filters and data that the conformance kit does not draw."""

import attrs
import numpy as np
import pytest

import kernelry as kr
from convolving import assert_close, channels_last, normal
from kernelry.problems import ConvBackwardData, ConvBackwardWeights, ConvProblem
from kernelry.runtime.loading import load
from kernelry.solvers import Solution
from kernelry.tuning.choose import choose, context_for


def correlated(x, w):
    """Of one channel, without padding, in float64."""
    x, w = x[0, 0].astype(np.float64), w[0, 0].astype(np.float64)
    axes = range(x.ndim)
    spectrum = np.fft.rfftn(x) * np.fft.rfftn(w, x.shape, axes).conj()
    valid = tuple(slice(size - taps + 1) for size, taps in zip(x.shape, w.shape))
    return np.fft.irfftn(spectrum, x.shape, axes)[valid][None, None]


def without_fallback(x, w):
    """What the transforms make of the data, or None if they leave it to an exact solver."""
    x, w = (np.ascontiguousarray(array, np.float32) for array in (x, w))
    problem = ConvProblem.of(x.shape, w.shape)
    context = context_for(problem)
    solution = choose(problem, context, "fft").solution
    own = Solution([step for step in solution.steps if not step.when], solution.prepare)
    y = np.full(problem.y, np.nan, np.float32)
    load(own, ["x", "w", "y"], context)((x, w, y))
    return None if np.isnan(y).all() else y


def gaussian(taps, sigma, rank):
    bell = np.exp(-0.5 * ((np.arange(taps) - taps // 2) / sigma) ** 2)
    return (bell if rank == 1 else np.outer(bell, bell))[None, None]


def low_pass(taps, cutoff, window):
    return (np.sinc(cutoff * (np.arange(taps) - taps // 2)) * window(taps))[None, None]


def photograph():
    """Its spectrum falls as 1 / f, and it has shadows and highlights."""
    f = np.fft.fftfreq(300)
    field = np.fft.ifft2(np.fft.fft2(normal(300, 300)) / (np.hypot(f[:, None], f) + 1e-3)).real
    return np.exp(1.2 * field / field.std()).round(2)[None, None]


def plucked_notes():
    """Each dies away by 70 dB."""
    t = np.arange(120_000)
    return (np.sin(0.1 * t + np.sin(0.003 * t)) * np.exp(-(t % 20_000) / 2500))[None, None]


@pytest.mark.parametrize(
    ("x", "w"),
    [
        ((70_000,), (65,)),
        ((300_001,), (4097,)),
        ((260_000,), (150_001,)),
        ((5000,), (4990,)),
        ((401, 333), (31, 15)),
        ((700, 650), (401, 333)),
        ((90, 2000), (1, 301)),
        ((2000, 50), (301, 1)),
        ((40, 70, 61), (9, 11, 7)),
        ((70, 72, 75), (60, 55, 65)),
    ],
    ids=str,
)
def test_every_tile_size_serves_large_filters(x, w, registry):
    x, w = normal(1, 1, *x), normal(1, 1, *w)
    forward = ConvProblem.of(x.shape, w.shape)
    dy = normal(*forward.y)
    for problem, second in (forward, w), (ConvBackwardWeights(forward), dy):
        context, expected = context_for(problem), correlated(x, second)
        (solver,) = (s for s in registry.select("fft") if s.is_applicable(problem, context))
        for config in solver.search_space(problem, context):
            found = np.full(expected.shape, np.nan, np.float32)
            solution = solver.solution(problem, context, config)
            load(solution, list(problem.operands), context)((x, second, found))
            assert_close(found, expected, str(config))


ORDINARY = {
    "sparse ReLU output": lambda: (np.maximum(normal(1, 1, 200, 200) - 2, 0), normal(1, 1, 31, 31)),
    "a photograph, blurred": lambda: (photograph(), gaussian(101, 5, rank=2)),
    "a narrow Gaussian": lambda: (photograph(), gaussian(31, 1, rank=2)),
    "a long Gaussian": lambda: (plucked_notes(), gaussian(4001, 100, rank=1)),
    "a windowed sinc": lambda: (plucked_notes(), low_pass(50_001, 0.2, np.blackman)),
    "a half-band filter": lambda: (plucked_notes(), low_pass(8001, 0.5, np.hamming)),
    "a room's echo": lambda: (
        plucked_notes(),
        normal(1, 1, 30_000) * np.exp(-np.arange(30_000) / 1000),
    ),
}


@pytest.mark.parametrize("case", ORDINARY)
def test_ordinary_data_does_not_fall_back(case):
    x, w = ORDINARY[case]()
    found = without_fallback(x, w)
    assert found is not None
    assert_close(found, correlated(x, w))


@pytest.mark.parametrize("operand", ["x", "w"])
@pytest.mark.parametrize("value", [1e4, 1e8, np.inf, np.nan])
def test_an_outlier_is_left_to_an_exact_solver(operand, value):
    arrays = {"x": normal(1, 1, 300, 300), "w": normal(1, 1, 41, 41)}
    arrays[operand][0, 0, 17, 29] = value
    assert without_fallback(**arrays) is None


@pytest.mark.parametrize(
    ("x", "w"),
    [
        (normal(1, 1, 200_000), normal(1, 1, 33)),
        (normal(1, 1, 200_000), gaussian(20_001, 3, rank=1)),
        (normal(1, 1, 500, 500), normal(1, 1, 7, 7)),
        (normal(1, 1, 500, 500), gaussian(101, 2, rank=2)),
    ],
    ids=["short line", "long line", "small square", "large square"],
)
def test_the_largest_spikes_that_pass_the_survey_leave_other_windows_alone(x, w):
    x = x.copy()
    x.flat[::9973] = 1023
    error = abs(without_fallback(x, w) - correlated(x, w))
    assert (error <= 1e-4 * correlated(abs(x), abs(w))).all()


@pytest.mark.parametrize("layout", [np.ascontiguousarray, channels_last])
def test_sums_of_nothing_but_padding_are_exact(layout):
    x, bias = layout(normal(2, 3, 6, 7)), normal(3)
    y = kr.conv(x, normal(3, 1, 5, 5), bias, padding=9, groups=3, solver="fft")
    y[..., 5:15, 5:16] = bias[:, None, None]
    assert (y == bias[:, None, None]).all()
    dw = kr.conv_backward_weights(x, x, (3, 1, 31, 31), padding=15, groups=3, solver="fft")
    assert np.count_nonzero(dw) == np.count_nonzero(dw[..., 10:21, 9:22]) == 3 * 11 * 13


def directions(x, w, **options):
    forward = ConvProblem.of(x, w, padding="same", **options)
    return forward, ConvBackwardData(forward), ConvBackwardWeights(forward)


@pytest.mark.parametrize(
    ("x", "w", "wins"),
    [
        ((1, 1, 400, 400), (1, 1, 101, 101), True),
        ((1, 1, 4000, 4000), (1, 1, 31, 31), True),
        ((1, 1, 10**7), (1, 1, 1025), True),
        ((1, 1, 120_000), (1, 1, 100_001), True),
        ((8, 128, 56, 56), (128, 1, 31, 31), True),
        ((4, 16, 16_000), (16, 16, 251), True),
        ((1, 1, 1000, 1000), (1, 1, 3, 3), False),
        ((8, 128, 56, 56), (128, 1, 3, 3), False),
        ((8, 64, 56, 56), (64, 64, 3, 3), False),
    ],
    ids=str,
)
@pytest.mark.parametrize("threads", [1, 64])
def test_it_is_chosen_for_large_filters_only(x, w, wins, threads):
    for problem in directions(x, w, groups=x[1] // w[1]):
        choice = choose(problem, attrs.evolve(context_for(problem), threads=threads))
        assert (choice.solver.family == "fft") == wins, problem


def test_too_many_spectra_are_refused(registry):
    problem, (solver,) = (
        ConvProblem.of((1, 2048, 9, 9), (2048, 2048, 7, 7)),
        registry.select("fft.tiled"),
    )
    reason = str(solver.is_applicable(problem, context_for(problem)))
    assert reason.startswith("needs the filters' spectra to fit in 268,435,456 bytes, got ")


def test_outliers_of_several_sizes_are_left_to_an_exact_solver():
    w = normal(1, 1, 257)
    w[..., :4] = 1e8, 1e6, 1e4, 1e2
    assert without_fallback(normal(1, 1, 20_000), w) is None


@pytest.mark.parametrize(
    ("x", "w"), [((1, 16, 12_000), (16, 16, 4097)), ((8, 64, 56, 56), (64, 64, 31, 31))]
)
def test_large_windows_do_not_fall_back_to_the_naive_solver(x, w):
    forward = ConvProblem.of(x, w, padding=15, channels_last=True)
    for problem in forward, *forward.gradients():
        steps = choose(problem, context_for(problem), "fft").solution.steps
        assert not any("naive" in step.kernel.factory for step in steps), problem

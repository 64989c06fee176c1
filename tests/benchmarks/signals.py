"""One-channel images and signals beside the fastest of SciPy's methods."""

import math

import numpy as np

import kernelry as kr
from kernelry.problems import ConvProblem
from tests.benchmarks.timing import best_times, pause_for_threads

_MOST_DIRECT = 2e9  # operations; beyond, SciPy's direct method takes seconds and never wins


def problems():
    images = [((n, n), (taps, taps)) for n in (256, 1000, 2500) for taps in (3, 7, 15, 31, 101)]
    lines = [((n,), (taps,)) for n in (30_000, 10**6, 10**7) for taps in (9, 65, 513, 4097, 20_001)]
    return [ConvProblem.of((1, 1, *x), (1, 1, *w)) for x, w in images + lines]


def against_scipy(problem):
    from scipy import fft, signal

    random = np.random.default_rng(0)
    x, w = (random.standard_normal(shape, np.float32) for shape in (problem.x, problem.w))
    image, taps, flipped = x[0, 0], w[0, 0], np.flip(w[0, 0]).copy()
    theirs = [
        lambda: signal.fftconvolve(image, flipped, "valid"),
        lambda: signal.oaconvolve(image, flipped, "valid"),
    ]
    if problem.flops <= _MOST_DIRECT / (1 if problem.rank == 1 else math.prod(problem.window)):
        theirs.append(lambda: signal.correlate(image, taps, "valid", "direct"))
    expected = theirs[0]()
    np.testing.assert_allclose(kr.conv(x, w)[0, 0], expected, 0, 1e-4 * abs(expected).max())
    with fft.set_workers(kr.get_num_threads()):
        *others, ours = best_times([*theirs, lambda: kr.conv(x, w)], pause_for_threads())
    return min(others) / ours

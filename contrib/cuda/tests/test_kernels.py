"""The kernels against float64, through the device's own interface."""

import math
from collections.abc import Callable
from typing import Any

import attrs
import numpy as np
import pytest
import torch

from kernelry.problems import ConvProblem
from kernelry.problems.activations import ACTIVATIONS
from kernelry.problems.tensor import numpy_dtype
from kernelry.testing import Effort, check_solver
from kernelry.testing.samples import samples_of
from kernelry_cuda import implicit_gemm, steps
from kernelry_cuda.launch import divisor
from kernelry_cuda.space import tilings
from kernelry_cuda.tiling import Config, Tiling

PLAIN = Config(rows=64, columns=32, depth=32, warps=4, stages=3)
INF, NAN = math.inf, math.nan

PROBLEMS = [
    "x=2x32x7x6 w=40x32x3x3 padding=1 layout=NHWC w_layout=NHWC",
    "x=2x5x9x8 w=7x5x3x2 stride=2x1 padding=0:2x3:1 dilation=1x2 bias=true activation=relu",
    "x=3x24x5x5 w=33x24x1x1 layout=NHWC bias=true residual=true activation=relu",
    "x=1x16x9x9 w=8x16x1x1 stride=2 residual=true",
    "x=2x6x21 w=9x2x5 groups=3 dilation=2 padding=9 w_layout=NWC",
    "x=1x3x4x5x6 w=4x3x2x3x3 stride=1x2x1 padding=1 layout=NDHWC bias=true",
    "x=1x3x6x6 w=6x1x3x3 groups=3 layout=NHWC",
]


def problem_of(text: str) -> ConvProblem:
    return ConvProblem.from_fields(dict(word.split("=") for word in f"{text} device=cuda".split()))


def run(gpu: Any, problem: ConvProblem, config: Config, inputs: Any) -> np.ndarray:
    solution = steps.solution_of(Tiling(problem, config), gpu.card)
    values = {**inputs, "y": np.array(NAN)}
    arrays = {name: gpu.upload(values[name], t) for name, t in problem.operands.items()}
    gpu.link(solution.prepare + solution.steps, list(arrays), 1)(tuple(arrays.values()))
    return gpu.download(arrays["y"])


def check(gpu: Any, problem: ConvProblem, config: Config, samples: int | None = None) -> None:
    for sample in samples_of(problem, True)[:samples]:
        assert sample.mismatch({"y": run(gpu, problem, config, sample.inputs)}) is None, config


@pytest.fixture
def conv(gpu: Any) -> Callable[..., np.ndarray]:
    """Convolves lists or arrays; missing leading axes have one element."""

    def conv(x: Any, w: Any, dtype: str = "float32", **options: Any) -> np.ndarray:
        inputs = {"x": np.array(x, ndmin=3), "w": np.array(w, ndmin=3)}
        problem = ConvProblem.of(inputs["x"].shape, inputs["w"].shape, dtype=dtype, **options)
        return run(gpu, problem, PLAIN, inputs).astype(np.float64).squeeze()

    return conv


@pytest.mark.parametrize("dtype", ["float32", "float16", "bfloat16"])
@pytest.mark.parametrize("text", PROBLEMS)
def test_geometry_with_ordinary_data_and_outliers(gpu: Any, text: str, dtype: str) -> None:
    check(gpu, problem_of(f"{text} dtype={dtype}"), PLAIN, None if dtype == "float32" else 1)


@pytest.mark.parametrize("wide", [False, True])
@pytest.mark.parametrize("text", PROBLEMS)
def test_padded_channels_and_a_sum_in_parts(
    gpu: Any, monkeypatch: pytest.MonkeyPatch, text: str, wide: bool
) -> None:
    if wide:
        monkeypatch.setattr(steps, "_NARROW", 0)
    check(gpu, problem_of(text), attrs.evolve(PLAIN, pad=16, parts=2), 1)


@pytest.mark.parametrize("dtype", ["float32", "bfloat16"])
def test_every_tile(gpu: Any, dtype: str) -> None:
    problem = problem_of(f"x=1x24x9x9 w=40x24x3x3 padding=1 layout=NHWC dtype={dtype}")
    chosen = [t for t in tilings(problem, gpu.card) if t.config.parts == t.config.pad == 1]
    gpu.precompile(steps.solution_of(tiling, gpu.card) for tiling in chosen)
    for tiling in chosen:
        check(gpu, problem, tiling.config, 1)


def test_conformance(monkeypatch: pytest.MonkeyPatch) -> None:
    if torch.cuda.is_available():
        check_solver("cuda", effort=Effort(problems=30, cases=2))
    else:
        monkeypatch.setattr(implicit_gemm, "_SEARCHED", 3)  # The interpreter is slow.
        check_solver("cuda", [problem_of("x=1x3x5x5 w=4x3x2x2 bias=true dtype=float16")])


@pytest.mark.parametrize("outlier", [NAN, INF, -INF, 1e8])
def test_an_outlier_stays_in_its_windows(conv: Any, outlier: float) -> None:
    x = np.ones((1, 1, 12, 12))
    expected = np.outer(*[[2] + [3] * 10 + [2]] * 2).astype(np.float64)
    x[0, 0, 5, 5], expected[4:7, 4:7] = outlier, outlier + 8
    np.testing.assert_allclose(conv(x, np.ones((1, 1, 3, 3)), padding=1), expected, rtol=1e-7)


def test_padding_is_multiplied_too(conv: Any) -> None:
    np.testing.assert_array_equal(conv([1, 2, 3], [INF, 1, 1], padding=1), [NAN, INF, INF])


def test_products_of_extreme_values_are_those_of_float32(conv: Any) -> None:
    quiet_bits_clear = np.array(0x7F800001, np.uint32).view(np.float32)
    sizes = np.array([0, 1, 1 / 3, 0.9999999, 1e-15, 1e30, 3.4028235e38, INF], np.float32)
    values = np.array([*sizes, *-sizes, NAN, quiet_bits_clear], np.float32)
    with np.errstate(all="ignore"):
        expected = np.outer(values, values)
    np.testing.assert_allclose(conv(values, values.reshape(-1, 1, 1)), expected, rtol=2e-6)


def test_a_long_sum_of_one_sign_does_not_drift(conv: Any) -> None:
    x, w = np.random.default_rng(0).random((2, 1, 8192, 1), np.float32)
    assert conv(x, w) == pytest.approx(np.vdot(x.astype(np.float64), w), rel=2e-6)


def test_float16_sums_in_float32(conv: Any) -> None:
    assert conv([60000, 60000, -60000, -59968], [1, 1, 1, 1], "float16") == 32


def test_a_stride_beyond_32_bits(conv: Any) -> None:
    np.testing.assert_array_equal(conv([1, 2], [3], stride=2**32, padding=2**32), [0, 3, 0])


@pytest.mark.parametrize("name", ACTIVATIONS)
def test_activation(conv: Any, name: str) -> None:
    sizes = np.array([0, 2**-27, 2**-7, 0.125, 0.375, 1, 2.5, 4, 7, 20, 100, 2.0**127, INF])
    x = np.array([*sizes, *-sizes, NAN])
    with np.errstate(all="ignore"):
        expected = ACTIVATIONS[name](x).astype(numpy_dtype("float32"))
    floor = 2e-7 if name == "gelu" else 1e-37
    np.testing.assert_allclose(conv(x, [1], activation=name), expected, rtol=3e-6, atol=floor)


def test_divisor_is_exact_up_to_31_bits() -> None:
    for value in [*range(1, 70), 2**16 + 1, 2**30, 2**30 + 1, 2**31 - 1]:
        _, factor, shift = divisor(value)
        assert -(2**31) <= factor < 0
        last = (2**31 - 1) // value * value
        for number in 0, value - 1, value, last - 1, last, 2**31 - 1:
            assert number * (factor % 2**32) >> shift == number // value

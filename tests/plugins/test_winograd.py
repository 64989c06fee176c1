"""Winograd's transforms, its tile sizes, and when it falls back."""

import attrs
import numpy as np
import pytest

from convolving import normal
from kernelry.problems import ConvBackwardWeights, ConvProblem
from kernelry.runtime.loading import load
from kernelry.solvers import PythonStep
from kernelry.solvers.registry import installed
from kernelry.solvers.solver import format_config
from kernelry.tuning.choose import context_for
from kernelry_winograd.plan import WinogradConfig
from kernelry_winograd.tiling import Axis
from kernelry_winograd.transforms import SIZES, transforms

GRADIENT = "winograd.fused_backward_weights"


def run(name, problem, config=None, threads=1, **inputs):
    """The error as a share of the largest output, whether the fallback was called for, and the
    solution. The fallback itself does not run."""
    (solver,), context = installed().select(name), context_for(problem)
    context, device, fell_back = attrs.evolve(context, threads=threads), context.device, []
    config = config or solver.default_config(problem, context)
    assert solver.is_valid_config(problem, context, config)
    solution = solver.solution(problem, context, config)
    steps = [
        PythonStep(lambda: fell_back.append(True), {}, step.when) if step.when else step
        for step in solution.steps
    ]
    inputs = problem.sample(np.random.default_rng(0)) | inputs
    arrays = {name: device.upload(inputs[name], t) for name, t in problem.inputs.items()}
    ((output, expected),) = problem.reference(arrays).items()
    arrays[output] = device.empty(problem.outputs[output])
    load(attrs.evolve(solution, steps=steps), list(arrays), context)(tuple(arrays.values()))
    with np.errstate(invalid="ignore"):
        error = abs(arrays[output] - expected).max() / abs(expected).max()
    return error, bool(fell_back), solution


def assert_right(name, problem, config=None, **options):
    error, fell_back, solution = run(name, problem, config, **options)
    assert not fell_back
    assert error <= problem.tolerance(exact=False)
    return solution


def tile_of(solution):
    options = dict(solution.steps[0].kernel.options)
    return options["outputs"], options["taps"]


@pytest.mark.parametrize("size", SIZES)
def test_the_transforms_are_exact(size):
    for taps in range(2, size):
        for gradient in False, True:
            matrices = attrs.astuple(transforms(size - taps + 1, taps, gradient), recurse=False)
            inputs, weights, outputs = (np.array(matrix, object) for matrix in matrices)
            x, w = np.arange(size) ** 3 % 11, np.arange(weights.shape[1]) ** 2 % 7 + 1
            assert list(outputs @ ((weights @ w) * (inputs @ x))) == list(np.correlate(x, w))


@pytest.mark.parametrize("size", SIZES)
@pytest.mark.parametrize(("stride", "dilation"), [(1, 1), (2, 1), (3, 2), (4, 2), (2, 6)])
def test_each_tap_has_a_place_in_a_piece_that_reads_its_input(size, stride, dilation):
    for window in range(1, 32):
        axis = Axis.of(window, stride, dilation, size)
        places = [axis.place(tap) for tap in range(window)]
        reads = [axis.starts[piece] * dilation + at * stride * axis.gap for piece, at in places]
        assert reads == [tap * dilation for tap in range(window)]
        assert max(at for _, at in places) < axis.taps


@pytest.mark.parametrize(
    ("window", "outputs"),
    [
        *(((3, 3), count) for count in range(2, 8)),
        *(((5, 5), count) for count in (3, 4)),
        *((window, count) for window in [(7, 7), (7, 1), (1, 7)] for count in (2, 3)),
    ],
)
def test_a_config_selects_the_weight_gradient_s_tile(window, outputs):
    forward = ConvProblem.of((2, 16, 15, 13), (20, 16, *window), padding="same", channels_last=True)
    config = WinogradConfig(size=max(window) + outputs - 1, tiles=16)
    solution = assert_right(GRADIENT, ConvBackwardWeights(forward), config)
    assert tile_of(solution) == (tuple(outputs if taps > 1 else 1 for taps in window), window)


@pytest.mark.parametrize("outputs", range(2, 8))
def test_the_multipass_form_alternates_its_passes_over_many_tiles(outputs):
    problem = ConvProblem.of((5, 70, 14, 14), (16, 70, 3, 3), padding=1, channels_last=True)
    solution = assert_right("winograd.multipass", problem, WinogradConfig(outputs + 2, tiles=16))
    assert tile_of(solution) == ((outputs, outputs), (3, 3))
    assert not solution.prepare
    assert sum(not step.when for step in solution.steps) >= 4


@pytest.mark.parametrize("name", ["winograd.fused", "winograd.multipass", GRADIENT])
@pytest.mark.parametrize(
    ("x", "w", "options"),
    [
        ((2, 19, 23, 30), (16, 19, 3, 3), {"stride": 2}),
        ((1, 3, 40, 41), (16, 3, 11, 11), {"stride": (4, 1)}),
        ((1, 36, 5, 9, 10), (32, 18, 3, 3, 3), {"groups": 2, "channels_last": True}),
        ((2, 16, 17, 20), (16, 16, 3, 3), {"dilation": (2, 3), "channels_last": True}),
        ((1, 5, 400), (16, 5, 129), {}),
    ],
    ids=["stride", "pieces", "3-D groups", "dilation", "long filter"],
)
def test_any_geometry_is_served_without_the_fallback(name, x, w, options):
    problem = ConvProblem.of(x, w, padding=1, **options)
    problem = ConvBackwardWeights(problem) if name == GRADIENT else problem
    assert_right(
        name, problem, WinogradConfig(8, 16 if name != "winograd.fused" else 12), threads=2
    )


def test_a_tile_that_is_too_large_for_a_type_refuses_it_and_says_so():
    (solver,), config = installed().select("winograd.fused"), WinogradConfig(size=12, tiles=12)
    problem = ConvProblem.of((1, 16, 22, 22), (16, 16, 3, 3), channels_last=True)
    refusal = solver.read_config(problem, context_for(problem), format_config(config))
    assert "at most 0.0001 in float32, but that of F(10,3) by F(10,3) can reach" in str(refusal)
    assert_right(solver.name, attrs.evolve(problem, dtype="float64"), config)


LAYER = ConvProblem.of((4, 64, 28, 28), (64, 64, 3, 3), padding=1, channels_last=True)
X, DY = normal(*LAYER.x), normal(*LAYER.y, seed=1)

UNKIND = {
    "constant": lambda a: np.full_like(a, 0.1),
    "positive": abs,
    "far from zero": lambda a: a + 128,
    "alternating": lambda a: (1 + a / 10) * (-1) ** np.indices(a.shape[2:]).sum(0),
}


@pytest.mark.parametrize("kind", UNKIND)
@pytest.mark.parametrize("name", ["winograd.fused", GRADIENT])
def test_the_largest_tiles_keep_their_promise_on_unkind_data(name, kind):
    problem = ConvBackwardWeights(LAYER) if name == GRADIENT else LAYER
    inputs = {name: UNKIND[kind](normal(*t.shape)) for name, t in problem.inputs.items()}
    assert_right(name, problem, WinogradConfig(9, 32 if name == GRADIENT else 24), **inputs)


def test_a_weight_gradient_over_millions_of_pixels_does_not_drift():
    problem = ConvBackwardWeights(ConvProblem.of((1, 1, 2048, 2048), (1, 1, 3, 3)))
    x, dy = np.full(problem.forward.x, 0.1, "f"), np.ones(problem.forward.y, "f")
    assert_right(GRADIENT, problem, x=x, dy=dy)


GRADIENTS = {
    "tiny": DY * 1e-12,
    "log-normal": DY * np.exp(2 * normal(*LAYER.y, seed=2)),
    "one hard example": DY * np.reshape([1e-6, 1, 1e-5, 1e-7], (-1, 1, 1, 1)),
    "behind a pool": DY * (normal(*LAYER.y, seed=2) > 2),
}


@pytest.mark.parametrize("kind", GRADIENTS)
def test_gradients_as_they_come_in_training_need_no_fallback(kind):
    assert_right(GRADIENT, ConvBackwardWeights(LAYER), x=np.maximum(X, 0), dy=GRADIENTS[kind])


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize("value", [np.nan, np.inf, 1e8])
@pytest.mark.parametrize("operand", ["x", "dy"])
def test_an_outlier_makes_the_weight_gradient_fall_back(operand, value, dtype):
    problem, inputs = attrs.evolve(LAYER, dtype=dtype), {"x": X.copy(), "dy": DY.copy()}
    inputs[operand][3, 50, 0, 27] = value
    assert run(GRADIENT, ConvBackwardWeights(problem), threads=2, **inputs)[1]

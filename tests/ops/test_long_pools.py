"""Pooling along an axis that is too long for a table with an entry per position."""

import tracemalloc

import numpy as np
import pytest

import kernelry as kr
from convolving import channels_last, normal
from kernelry.problems import Pool, PoolBackward
from kernelry.tuning.choose import candidates, context_for

LONG = 20_011
DILATED = {"stride": 4, "dilation": 6, "padding": [(LONG, 30), (0, 0)], "ceil_mode": True}
FAR = {"stride": 2, "padding": [(0, 0), (2 * LONG, 7)], "count_include_pad": False}


@pytest.mark.parametrize(
    ("solver", "kind", "shape", "windows"),
    [
        ("rows", "avg", (1, 3, 2, LONG), {"output_size": (1, 17_001)}),
        ("rows", "max", (1, 2, 1, LONG), {"output_size": (1, 30_001)}),
        ("rows", "avg", (1, 2, 3, LONG), {"window": (2, 5), **FAR}),
        ("rows", "avg", (1, 2, 3 * LONG, 2), {"window": (5, 2), "stride": 3, "padding": 1}),
        ("channels", "max", (1, 2, 4 * LONG, 3), {"window": (3, 1), **DILATED}),
        ("channels", "avg", (1, 2, 4 * LONG, 3), {"window": (3, 1), **DILATED}),
        ("windows", "avg", (1, 1, 1, 50), {"output_size": (1, LONG)}),
    ],
)
def test_values_and_gradients(solver, kind, shape, windows):
    fields = {"x": shape, "kind": kind, **windows}
    x, options = channels_last(normal(*shape)), dict(windows)
    name = f"{kind}_pool" if "window" in windows else f"adaptive_{kind}_pool"
    extra = {"return_indices": True} if kind == "max" else {}
    found = getattr(kr, name)(x, **options, **extra, solver=f"pooling.{solver}")
    y, *indices = found if extra else [found]
    expected = Pool(**fields, indices=bool(extra)).reference({"x": x})
    for own, wanted in zip([y, *indices], expected.values(), strict=True):
        np.testing.assert_allclose(own, wanted, rtol=0, atol=1e-6)

    dy, backward = channels_last(normal(*y.shape)), getattr(kr, f"{name}_backward")
    options.pop("output_size", None)
    dx = backward(dy, *indices, shape, **options, solver=f"pooling.{solver}_backward")
    expected = PoolBackward(**fields).reference(dict(zip(("dy", "indices"), (dy, *indices))))
    np.testing.assert_allclose(dx, expected["dx"], rtol=1e-5, atol=1e-5)


@pytest.mark.parametrize("kind", ["max", "avg"])
@pytest.mark.parametrize("direction", [Pool, PoolBackward])
@pytest.mark.parametrize(
    ("sizes", "windows"),
    [
        ((50_000_000,), {"window": 3, "stride": 2}),
        ((50_000_000,), {"window": 150_001}),
        ((50_000_000,), {"window": 1_000_000, "stride": 1}),
        ((50_000_000,), {"window": 2, "stride": 1, "dilation": 10_000_000}),
        ((50_000_000,), {"output_size": 30_000_001}),
        ((50_000_000,), {"output_size": 7}),
        ((7,), {"output_size": 50_000_000}),
        ((4_000_000, 2), {"window": 2}),
        ((4_000_000, 2), {"output_size": (3_000_001, 1)}),
        ((2_000_000, 2, 2), {"window": 2, "stride": 1}),
    ],
    ids=str,
)
def test_planning_takes_little_memory(direction, kind, sizes, windows):
    problem = direction(x=(1, 1, *sizes), kind=kind, **windows)
    context = context_for(problem)
    solvers = [s for s in candidates(problem, None) if s.name.startswith("pooling.")]
    tracemalloc.start()
    try:
        solutions = [
            solver.solution(problem, context, solver.default_config(problem, context))
            for solver in solvers
            if solver.is_applicable(problem, context)
        ]
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert solutions
    assert peak < max(tensor.nbytes for tensor in problem.operands.values()) / 20

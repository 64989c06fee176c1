"""Problems large enough to be cut in each of the ways that small, drawn ones are not."""

import pytest

from kernelry.planning import costs
from kernelry.solvers.registry import installed
from kernelry.testing import check_solver
from kernelry.tuning.choose import context_for

AFFINE = "scale=true bias=true"
SHAPES = {
    "long rows": "x=2x2x70001",
    "short rows": "x=9x300x7x7",
    "tiny rows": "x=41x700x3",
    "tiny rows, joined": "x=9001x5x3",
    "few columns": "x=3x3x211x173 layout=NHWC",
    "several blocks of columns": "x=131x2101",
    "a slice of few columns": "x=5x3x9001 layout=NWC x_strides=27010x1x3",
}


def read(text):
    (problem,) = installed().reader.read(text)
    return problem


@pytest.mark.parametrize("shape", SHAPES.values(), ids=SHAPES)
@pytest.mark.parametrize("primitive", ["batch_norm_train", "batch_norm_backward"])
def test_whole_and_split_channels(primitive, shape):
    cases = check_solver("batchnorm", [read(f"{primitive} {shape} {AFFINE}")])
    assert len({case.solver.name for case in cases}) == 2


@pytest.mark.parametrize("shape", ["x=3x5x1000", "x=700x37 dtype=float16"])
def test_results_stored_past_the_caches(shape, monkeypatch):
    monkeypatch.setattr(costs, "STREAMED_BYTES", 0)
    for case in check_solver("batchnorm", [read(f"batch_norm {shape} {AFFINE}")]):
        assert dict(case.solution().steps[0].kernel.options)["streaming"]


@pytest.mark.parametrize("layout", ["NCHW", "NHWC"])
@pytest.mark.parametrize("shape", ["1x3x4096x4096", "50x256x56x56", "400x2048x7x7"])
def test_large_problems_have_many_tasks_and_little_workspace(shape, layout):
    problem = read(f"batch_norm_train x={shape} layout={layout}")
    context = context_for(problem)
    solution = context.plan(problem)
    assert max(step.tasks for step in solution.steps) >= 64
    assert solution.workspace(threads=2) < problem.inputs["x"].nbytes / 10

"""Every installed solver, with every config, goes through the conformance kit."""

import pytest

from hardware import skip_unless_it_runs_here
from kernelry.solvers.registry import installed
from kernelry.testing import Effort, check_solver

LONG = Effort(problems=600, cases=8, kernels=300)

# By how their names begin. Compiling is the cost, and a fallback's kernels are not rationed.
EFFORTS = {
    "direct.channelwise": Effort(problems=200, kernels=14),  # a kernel for each window
    "implicit_gemm.dot_backward": Effort(problems=50, cases=2, kernels=4),
    "fft": Effort(problems=30, cases=2, kernels=3),
    "activation": Effort(problems=150, cases=2, kernels=8),
    ("normalization", "reduction"): Effort(problems=120, cases=1, kernels=4),
    "pooling.transposed": Effort(problems=200, cases=1, kernels=4),
    "pooling": Effort(problems=120, cases=1, kernels=2),
    "matmul": Effort(problems=60, cases=2, kernels=3),
    "winograd": Effort(problems=90, cases=1, kernels=5),
    ("naive", "direct", "gemm", "implicit_gemm"): Effort(cases=3, kernels=8),
    "": Effort(problems=60, cases=2, kernels=8),
}


@pytest.mark.parametrize("name", [s.name for s in installed().solvers if s.device == "cpu"])
def test_solver_conforms(name, request):
    skip_unless_it_runs_here(name)
    usual = next(effort for start, effort in EFFORTS.items() if name.startswith(start))
    effort = LONG if request.config.getoption("--long") else usual
    cases = check_solver(name, effort=effort, seed=request.config.getoption("--seed"))
    assert len({case.problem for case in cases}) >= 20


def test_every_plugin_loads():
    assert [plugin for plugin in installed().plugins if plugin.failure] == []

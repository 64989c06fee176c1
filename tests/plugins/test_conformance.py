"""Every installed solver, with every config, goes through the conformance kit."""

import pytest

from hardware import skip_unless_it_runs_here
from kernelry.solvers.registry import installed
from kernelry.testing import Effort, check_solver

LONG = Effort(problems=600, cases=8, kernels=300)

# These have a kernel for each window, so fewer of the drawn problems find theirs compiled.
EFFORTS = {
    "direct.channelwise": Effort(problems=200, kernels=32),
}
# Each of these problems has a fallback too, whose kernels are not rationed.
EFFORTS |= {s.name: Effort(problems=30, cases=2, kernels=3) for s in installed().select("fft")}
EFFORTS |= {s.name: Effort(problems=90, cases=1, kernels=5) for s in installed().select("winograd")}


@pytest.mark.parametrize("name", [s.name for s in installed().solvers if s.device == "cpu"])
def test_solver_conforms(name, request):
    skip_unless_it_runs_here(name)
    effort = LONG if request.config.getoption("--long") else EFFORTS.get(name, Effort())
    cases = check_solver(name, effort=effort, seed=request.config.getoption("--seed"))
    assert len({case.problem for case in cases}) >= 25


def test_every_plugin_loads():
    assert [plugin for plugin in installed().plugins if plugin.failure] == []

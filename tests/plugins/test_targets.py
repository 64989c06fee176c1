"""One source serves other processors too."""

import itertools

import attrs
import pytest

from hardware import SPECIAL
from kernelry.runtime import pool
from kernelry.runtime.cpu import Cpu
from kernelry.runtime.machine_code import Build
from kernelry.runtime.natives import ALLOCATE, APPLY, FREE, KEY
from kernelry.runtime.target import Target, current_target
from kernelry.solvers.registry import installed
from kernelry.testing import draw_problems
from kernelry.tuning.choose import context_for

ARM = Target("aarch64-unknown-linux-gnu", "generic", "+neon")
PORTABLE = [
    s.name for s in installed().solvers if s.device == "cpu" and not s.name.startswith(SPECIAL)
]
COMPILED = set()  # Many solvers share their kernels' factories.


def assert_compiles_for_arm(build):
    code = build.compile(ARM)
    assert (code[:4], code[18]) == (b"\x7fELF", 183)  # the machine in the header: AArch64


@pytest.mark.parametrize("build", [pool.RUN, pool.SHARE, pool.SERVE, KEY, FREE, ALLOCATE, APPLY])
def test_the_runtime_compiles_for_aarch64(build):
    assert_compiles_for_arm(build)


@pytest.mark.parametrize("name", PORTABLE)
def test_a_solver_compiles_for_aarch64(name, registry):
    (solver,), device, builds = registry.select(name), Cpu(), {}
    device.target = ARM
    for problem in itertools.islice(draw_problems(solver), 30):
        context = attrs.evolve(context_for(problem), device=device)
        if solver.is_applicable(problem, context):
            solution = solver.solution(problem, context, solver.default_config(problem, context))
            steps = [step for step in solution.prepare + solution.steps if not step.when]
            last = getattr(problem, "forward", problem).channels_last
            builds |= {(step.kernel.factory, last): Build.of(step) for step in steps}
    assert builds
    for build in {builds[key] for key in builds.keys() - COMPILED}:
        assert_compiles_for_arm(build)
    COMPILED.update(builds)


@pytest.mark.skipif(not current_target().has("avx2"), reason="this processor has no AVX2")
def test_the_default_choices_run_with_avx2_alone(python):
    code = """
        import kernelry as kr
        from convolving import assert_close, channels_last, normal, reference
        from kernelry.runtime.target import current_target

        assert current_target().lanes == 8
        x = channels_last(normal(1, 36, 29, 27))
        for w in normal(35, 36, 3, 3), normal(35, 36, 1, 1), normal(36, 1, 3, 3):
            groups = 36 // w.shape[1]
            assert_close(kr.conv(x, w, groups=groups), reference(x, w, groups=groups))
    """
    python(code, KERNELRY_TARGET="x86-64-v3")


def test_an_unknown_target_is_refused(monkeypatch):
    monkeypatch.setenv("KERNELRY_TARGET", "pentium")
    with pytest.raises(ValueError, match=r"KERNELRY_TARGET='pentium'.*use one of native"):
        current_target.__wrapped__()

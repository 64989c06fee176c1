"""Matrix products that are large enough to be cut into blocks, and the kernel for AMX."""

import attrs
import pytest

from emulated_unit import emulated
from kernelry.problems import Matmul
from kernelry.runtime.cpu import Cpu
from kernelry.runtime.machine_code import Build
from kernelry.runtime.target import Target
from kernelry.solvers import hookimpl, require
from kernelry.solvers.registry import installed
from kernelry.testing import Effort, check_solver
from kernelry.testing.cases import Case
from kernelry.testing.harness import Harness
from kernelry.testing.samples import samples_of
from kernelry.tuning.choose import choose, context_for
from kernelry_matmul.words import Amx


def read(text):
    (problem,) = installed().reader.read(f"matmul {text}")
    return problem


class EmulatedAmx(Amx):
    name = "toy.amx"

    @hookimpl
    def is_applicable(self, problem):
        return require(problem, dtype="bfloat16")

    def solve(self, p, config, context, seconds):
        return emulated(super().solve(p, config, context, seconds))


def assert_right_on_any_threads(problem, prepared, solver=None):
    choice = choose(problem, context_for(problem, prepared=prepared), solver)
    case, sample = (
        Case(choice.solver, problem, choice.config, prepared),
        samples_of(problem, True)[0],
    )
    alone, shared = (
        Harness(case.context().device, threads, edge).run(case, sample.inputs)
        for threads, edge in [(1, "end"), (5, "start")]
    )
    assert sample.mismatch(alone) is None
    assert alone["y"].tobytes() == shared["y"].tobytes()


@pytest.mark.parametrize(
    ("text", "prepared"),
    [
        ("a=301x1100 b=1100x700 bias=700", False),
        ("a=301x1100 b=700x1100 transpose_b=true bias=700 residual=true", True),
        ("a=1100x1301 b=1100x500 transpose_a=true bias=1301x1 dtype=float16", False),
        ("a=2x7x5000 b=2x5000x333 residual=true", False),
        ("a=2100x4500 b=4500x3 bias=3", False),
    ],
)
def test_blocks_and_parts_fit_together(text, prepared):
    assert_right_on_any_threads(read(text), prepared)


@pytest.mark.parametrize(
    "text", ["a=2048x2048 b=2048x2048", "a=4096 b=4096x4096", "a=8x999999 b=999999x8"]
)
def test_large_work_has_tasks_for_many_cores_and_no_copy_of_an_operand(text):
    problem = read(text)
    solution = choose(problem, attrs.evolve(context_for(problem), threads=64)).solution
    assert solution.steps[0].tasks >= 60
    assert solution.workspace(1) < problem.inputs["b"].nbytes / 16


def test_every_config_of_a_product_that_is_worth_tuning_conforms():
    cases = check_solver("matmul.panels", [Matmul(a=(40, 600), b=(600, 320))])
    assert all(
        len({getattr(c.config, f) for c in cases}) > 1 for f in ("depth", "vectors", "packs")
    )


def test_layers_of_any_length_share_their_packed_weights():
    problems = [Matmul(a=(rows, 384), b=(384, 1536)) for rows in (20, 128, 197)]
    (prepare,) = {choose(p, context_for(p, prepared=True)).solution.prepare for p in problems}
    assert prepare


def test_the_kernel_for_the_matrix_unit_conforms_on_an_emulation(install):
    install(EmulatedAmx())
    check_solver("toy.amx", effort=Effort(problems=25, cases=1, kernels=0))
    problem = read("a=70x1501 b=1501x600 bias=600 dtype=bfloat16")
    assert_right_on_any_threads(problem, False, "toy.amx")


def test_the_kernel_for_the_matrix_unit_compiles():
    device, problem = Cpu(), Matmul(a=(64, 64), b=(64, 64), dtype="bfloat16")
    features = "+avx512f,+avx512vl,+avx512bw,+avx512bf16,+amx-tile,+amx-bf16"
    device.target = Target("x86_64-unknown-linux-gnu", "sapphirerapids", features)
    solver, context = Amx(), attrs.evolve(context_for(problem), device=device)
    (step,) = solver.get_solution(
        problem, context, solver.get_default_config(problem, context)
    ).steps
    tile_release = bytes.fromhex("c4e27849c0")
    assert tile_release in Build.of(step).compile(device.target)

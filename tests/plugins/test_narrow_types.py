"""8-bit integers and bfloat16 on dot-product instructions and on the matrix unit."""

import itertools

import attrs
import numpy as np
import pytest

import kernelry as kr
from emulated_unit import emulated
from hardware import skip_unless_it_runs_here
from kernelry.planning import instructions
from kernelry.problems import ConvProblem, Integers
from kernelry.runtime.cpu import Cpu
from kernelry.runtime.machine_code import Build
from kernelry.runtime.target import Target
from kernelry.simd.compiler import optimised_module
from kernelry.solvers import hookimpl
from kernelry.testing import Effort, check_solver
from kernelry.tuning.choose import context_for
from kernelry_gemm.pairs import AmxBackwardWeights
from kernelry_implicit_gemm.word_solvers import Amx

X86 = "x86_64-unknown-linux-gnu"
HASWELL = Target(X86, "haswell", "+avx2,+fma")
ALDER_LAKE = Target(X86, "alderlake", "+avx2,+fma,+avxvnni")
SAPPHIRE_RAPIDS = Target(X86, "sapphirerapids", "+avx2,+avx512vl,+amx-bf16,+amx-int8")

BFLOAT16 = ConvProblem.of((2, 40, 9, 9), (40, 40, 3, 3), dtype="bfloat16", channels_last=True)
BYTES = attrs.evolve(BFLOAT16, dtype="uint8", integers=Integers("int8"))


def context_on(target, problem):
    device = Cpu()
    device.target = target
    return attrs.evolve(context_for(problem), device=device)


class EmulatedAmx(Amx):
    name = "toy.amx"

    @hookimpl
    def is_applicable(self, problem):
        return problem.dtype in ("bfloat16", "int8", "uint8")

    def solve(self, problem, context, config):
        return emulated(super().solve(problem, context, config))


class EmulatedAmxBackwardWeights(AmxBackwardWeights):
    name = "toy.amx_backward_weights"

    def has_instructions(self, context):
        return True

    @hookimpl
    def get_solution(self, problem, context, config):
        return emulated(super().get_solution(problem, context, config))


def test_the_weight_gradient_on_the_matrix_unit_conforms_on_an_emulation(install):
    install(EmulatedAmxBackwardWeights())
    cases = check_solver("toy", effort=Effort(problems=60, cases=2, kernels=4))
    assert {case.problem.forward.channels_last for case in cases} == {False, True}


def test_the_kernel_for_the_matrix_unit_conforms_on_an_emulation(install):
    install(EmulatedAmx())
    cases = check_solver("toy.amx", effort=Effort(problems=60, cases=2, kernels=8))
    assert {case.problem.sum_dtype for case in cases} == {"float32", "int32"}


@pytest.mark.parametrize("name", ["toy.amx", "implicit_gemm.amx"])
def test_cells_that_overlap_conform(name, install):
    install(EmulatedAmx())
    skip_unless_it_runs_here(name)
    layers = [
        ConvProblem.of(x, (20, 64, *window), padding=1, channels_last=True, **options)
        for x, window, options in [
            ((3, 64, 9, 21), (3, 3), {}),
            ((2, 64, 7, 131), (2, 5), {"stride": 2}),
            ((2, 128, 1000), (4,), {"groups": 2}),
            ((1, 64, 3, 4, 97), (2, 3, 3), {}),
        ]
    ]
    signed = {"dtype": "int8", "integers": Integers("uint8", x_zero=True, w_zero=True)}
    problems = [attrs.evolve(p, **kind) for p in layers for kind in ({"dtype": "bfloat16"}, signed)]
    assert all(map(Amx().overlaps, problems))
    check_solver(name, problems)


@pytest.mark.parametrize(
    ("name", "problem", "needed"),
    [
        ("implicit_gemm.dot", BYTES, "VNNI"),
        ("implicit_gemm.dot", BFLOAT16, "AVX-512 BF16"),
        ("implicit_gemm.amx", BYTES, "AMX-INT8"),
        ("implicit_gemm.amx", BFLOAT16, "AMX-BF16"),
    ],
)
def test_a_refusal_names_the_missing_instructions(name, problem, needed, registry):
    (solver,) = registry.select(name)
    verdict = solver.is_applicable(problem, context_on(HASWELL, problem))
    assert str(verdict) == f"needs a processor with {needed}, got haswell"


def test_the_matrix_unit_is_refused_without_the_systems_leave(registry, monkeypatch):
    monkeypatch.setattr(instructions, "_TILE_DATA", 63)  # which no system hands out
    monkeypatch.setattr(instructions, "_permission", instructions._permission.__wrapped__)
    (solver,) = registry.select("implicit_gemm.amx")
    verdict = solver.is_applicable(BYTES, context_on(SAPPHIRE_RAPIDS, BYTES))
    assert not verdict
    assert "to use AMX" in str(verdict)


@pytest.mark.parametrize(
    ("name", "problem", "target", "instruction"),
    [
        ("implicit_gemm.pairs", BYTES, HASWELL, "vpmaddwd"),
        ("implicit_gemm.dot", BYTES, ALDER_LAKE, "{vex}\tvpdpbusd"),
        ("implicit_gemm.amx", BYTES, SAPPHIRE_RAPIDS, "tdpbusd"),
        ("implicit_gemm.amx", BFLOAT16, SAPPHIRE_RAPIDS, "tdpbf16ps"),
    ],
)
def test_a_kernel_compiles_to_its_instruction(name, problem, target, instruction, registry):
    (solver,), context = registry.select(name), context_on(target, problem)
    (step,) = solver.solution(problem, context, solver.default_config(problem, context)).steps
    module = optimised_module(step.kernel, Build.of(step).signature, target)
    assert instruction in target.machine().emit_assembly(module)


@pytest.mark.parametrize("name", ["gemm.pointwise", "implicit_gemm.pairs", None])
def test_sums_of_extreme_values_neither_saturate_nor_round(name):
    for x_dtype, w_dtype in itertools.product((np.int8, np.uint8), repeat=2):
        xs, ws = np.iinfo(x_dtype), np.iinfo(w_dtype)
        x = np.tile(np.array([xs.min, xs.max], x_dtype), (1, 1041, 1))
        w = np.tile(np.array([ws.min, ws.max], w_dtype).reshape(2, 1, 1), (1, 1041, 1))
        expected = 1041 * np.outer([ws.min, ws.max], [xs.min, xs.max])
        np.testing.assert_array_equal(kr.conv(x, w, solver=name)[0], expected)


@pytest.mark.parametrize("name", ["implicit_gemm.dot", "implicit_gemm.amx"])
def test_it_takes_turns_with_torch_on_the_same_threads(name, torch, registry):
    (solver,) = registry.select(name)
    if not (verdict := solver.is_applicable(BFLOAT16, context_for(BFLOAT16))):
        pytest.skip(str(verdict))
    kr.set_num_threads(2)
    shapes = (2, 40, 30, 30), (23, 40, 3, 3)  # The peer's registers then have other shapes.
    x, w = (torch.randn(shape).bfloat16().to(memory_format=torch.channels_last) for shape in shapes)
    expected = torch.conv2d(x.double(), w.double())
    for _ in range(20):
        for y in kr.conv(x, w, solver=name), torch.conv2d(x, w):
            assert (y - expected).abs().max() < 1e-2 * expected.abs().max()

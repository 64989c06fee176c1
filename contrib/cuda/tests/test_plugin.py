"""The pack as the core sees it: listing, refusing, choosing, Find and the database."""

import os
import subprocess
import sys
from typing import Any

import attrs
import numpy as np
import pytest
import torch

import kernelry as kr
from kernelry.problems import ConvProblem, Tensor
from kernelry.solvers import PythonStep, counters, operands, shared, table
from kernelry.tuning.choose import choose, context_for
from kernelry_cuda import implicit_gemm
from kernelry_cuda.card import Card
from kernelry_cuda.compiler import Build

SMALL = "conv x=1x8x6x6 w=8x8x3x3 dtype=float16 device=cuda"
H100 = Card((9, 0), multiprocessors=132, shared_bytes=227 << 10, l2_bytes=50 << 20)


def python(script: str, **environment: str) -> str:
    inherited = {k: v for k, v in os.environ.items() if k != "TRITON_INTERPRET"}
    command = [sys.executable, "-c", f"import sys, kernelry as kr\n{script}"]
    done = subprocess.run(command, capture_output=True, text=True, env=inherited | environment)
    assert done.returncode == 0, done.stderr
    return done.stdout


def test_listing_and_refusing_import_neither_torch_nor_triton() -> None:
    python(
        "assert 'cuda.implicit_gemm' in [solver.name for solver in kr.solvers()]\n"
        "kr.explain('conv x=1x8x6x6 w=8x8x3x3')\n"
        "assert not {'torch', 'triton'} & set(sys.modules)"
    )


def test_the_id_is_pinned() -> None:
    assert [solver.id for solver in kr.solvers() if solver.family == "cuda"] == [988762698713001]


@pytest.mark.parametrize(
    ("setup", "reason"),
    [("sys.modules['torch'] = None", "needs torch"), ("pass", "device=cuda needs a")],
)
def test_what_is_missing_is_named(setup: str, reason: str) -> None:
    script = f"{setup}\ntry: kr.explain({SMALL!r})\nexcept kr.KernelryError as error: print(error)"
    assert reason in python(script, CUDA_VISIBLE_DEVICES="")


def test_refusals_say_why(gpu: Any, monkeypatch: pytest.MonkeyPatch) -> None:
    with pytest.raises(kr.ArgumentError, match="got float64"):
        kr.find(SMALL.replace("float16", "float64"))
    monkeypatch.setitem(sys.modules, "triton", None)
    with pytest.raises(kr.ArgumentError, match="needs Triton"):
        kr.find(SMALL)
    monkeypatch.setattr(gpu, "card", attrs.evolve(gpu.card, capability=(7, 5)))
    with pytest.raises(kr.ArgumentError, match=r"needs compute capability 8\.0 or later, got 7\.5"):
        kr.find(SMALL)


def test_tuning_verifies_stores_and_then_decides(monkeypatch: pytest.MonkeyPatch) -> None:
    monkeypatch.setattr(implicit_gemm, "_SEARCHED", 3)
    problem = ConvProblem.of((1, 8, 7, 5), (8, 8, 3, 3), dtype="float16", device="cuda")
    assert choose(problem, context_for(problem)).source == "estimate"
    results = kr.tune(problem)
    assert all(result.verified and result.solver == "cuda.implicit_gemm" for result in results)
    choice = choose(problem, context_for(problem))
    assert (choice.source, attrs.asdict(choice.config)) == ("database", results[0].config)


@pytest.mark.parametrize("channels_last", [False, True])
@pytest.mark.parametrize("channels", [1, 3, 65])
def test_the_default_keeps_to_the_workspace_limit(channels: int, channels_last: bool) -> None:
    problem = ConvProblem.of(
        (8, channels, 300, 300), (1, channels, 3, 3), channels_last=channels_last, device="cuda"
    )
    room = problem.inputs["x"].nbytes + problem.outputs["y"].nbytes
    assert choose(problem, context_for(problem)).workspace <= room


def test_image_sizes_share_their_kernels(gpu: Any, monkeypatch: pytest.MonkeyPatch) -> None:
    monkeypatch.setattr(gpu, "card", H100)
    builds = set()
    for size in range(40, 80):
        problem = ConvProblem.of(
            (32, 64, size, size), (64, 64, 3, 3), channels_last=True, device="cuda"
        )
        builds.add(Build.of(choose(problem, context_for(problem)).solution.steps[-1]))
    assert len(builds) <= 3


def test_any_python_step_gets_tensors(gpu: Any) -> None:
    def step(y: Any, ramp: Any, count: Any, spare: Any) -> None:
        y.copy_(spare.copy_(ramp) + count.add_(1))

    y = operands(ConvProblem.of((1, 1, 3), (1, 1, 1)))["y"]
    buffers = {
        "ramp": table([1, 2, 3]),
        "count": counters("count"),
        "spare": shared("spare", 3) + 1,
    }
    program = gpu.link([PythonStep(step, {"y": y, **buffers})], ["y"], 1)
    result = gpu.empty(Tensor.dense((1, 1, 3), "float32"))
    for _ in range(2):
        program((result,))
        np.testing.assert_array_equal(gpu.download(result), [[[2, 3, 4]]])


@pytest.mark.skipif(torch.cuda.is_available(), reason="the other tests compile for the GPU")
def test_the_kernels_compile_to_hoppers_tensor_cores(tmp_path: Any) -> None:
    script = f"""
from kernelry.problems import ConvProblem
from kernelry_cuda.card import Card
from kernelry_cuda.compiler import Build, compiled
from kernelry_cuda.steps import solution_of
from kernelry_cuda.tiling import Config, Tiling

problem = ConvProblem.of((1, 30, 9, 9), (8, 30, 3, 3), padding=1, bias=True, activation="gelu")
for step in solution_of(Tiling(problem, Config(64, 32, 32, 4, 3, 2, 4)), {H100!r}).steps:
    print(compiled(Build.of(step), (9, 0), 0).asm["ptx"])
"""
    code = python(script, TRITON_CACHE_DIR=str(tmp_path))
    assert "wgmma.mma_async" in code and "cp.async.cg" in code

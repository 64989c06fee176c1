"""What the solvers may cost in memory and in compilations."""

import attrs
import pytest

from kernelry.problems import ConvProblem
from kernelry.runtime.devices import cpu
from kernelry.runtime.machine_code import Build
from kernelry.solvers.solution import buffers_of
from kernelry.tuning.choose import choose, context_for

LAYERS = {
    "stem": (3, {"w": (64, 3, 7, 7), "stride": 2, "padding": 3}),
    "3x3": (64, {"w": (64, 64, 3, 3), "padding": 1}),
    "deep 3x3": (512, {"w": (512, 512, 3, 3), "padding": 1}),
    "strided 3x3": (128, {"w": (128, 128, 3, 3), "stride": 2, "padding": 1}),
    "dilated": (256, {"w": (256, 256, 3, 3), "dilation": 6, "padding": 6}),
    "1x1": (256, {"w": (64, 256, 1, 1)}),
    "depthwise": (144, {"w": (144, 1, 3, 3), "padding": 1, "groups": 144}),
    "grouped": (128, {"w": (128, 4, 3, 3), "padding": 1, "groups": 32}),
    "few filters": (64, {"w": (3, 64, 3, 3), "padding": 1}),
}

pytestmark = [
    pytest.mark.parametrize("last", [False, True], ids=["NCHW", "NHWC"]),
    pytest.mark.parametrize("layer", LAYERS),
]


def problem_of(layer, last, batch, height, width, **more):
    channels, options = LAYERS[layer]
    return ConvProblem.of((batch, channels, height, width), channels_last=last, **options, **more)


def default_solution(problem, prepared, threads=2):
    context = attrs.evolve(context_for(problem, prepared=prepared), threads=threads)
    return choose(problem, context).solution


def test_neither_workspace_nor_tables_grow_with_the_batch(layer, last, registry):
    size = 224 if layer == "stem" else 28  # so that even the smaller batch fills a cache block

    def memory(solver, batch):
        problem = problem_of(layer, last, batch, size, size)
        context = attrs.evolve(context_for(problem), threads=1)
        if not solver.is_applicable(problem, context):
            return 0
        solution = solver.solution(problem, context, solver.default_config(problem, context))
        tables = {buffer.content for buffer in buffers_of(solution.prepare + solution.steps)}
        return solution.workspace(threads=1) + sum(map(len, tables))

    # Blocks are evened out over the work, so their size varies a little.
    solvers = registry.for_primitive("conv")
    sizes = {solver.name: (memory(solver, 96), memory(solver, 288)) for solver in solvers}
    assert {name: pair for name, pair in sizes.items() if pair[1] > 1.1 * pair[0]} == {}


@pytest.mark.parametrize("threads", [1, 2])
def test_the_default_choice_needs_little_workspace(layer, last, threads):
    for batch, size in (1, 7), (1, 14), (8, 14), (1, 56), (8, 56), (1, 224):
        problem = problem_of(layer, last, batch, size, size)
        limit = max(threads << 21, problem.inputs["x"].nbytes + problem.outputs["y"].nbytes)
        for prepared in False, True:
            needed = default_solution(problem, prepared, threads).workspace(threads)
            assert needed <= limit, problem


@pytest.mark.parametrize("dtype", ["float32", "float64", "float16", "bfloat16", "int8"])
def test_no_direction_or_type_falls_to_the_naive_solver(layer, last, dtype):
    for batch, size in (1, 7), (8, 56), (1, 300):
        forward = problem_of(layer, last, batch, size, size, dtype=dtype, bias=True)
        for problem in forward, *([] if forward.integers else forward.gradients()):
            assert choose(problem, context_for(problem)).solver.family != "naive", problem


def test_the_work_of_one_large_image_can_keep_64_cores_busy(layer, last):
    forward = problem_of(layer, last, 1, *[2048 if layer == "stem" else 512] * 2)
    for problem in forward, *forward.gradients():
        solution = default_solution(problem, prepared=False, threads=64)
        steps = [step for step in solution.prepare + solution.steps if not step.when]
        shared = sum(step.seconds / min(step.tasks, 64) for step in steps)
        assert sum(step.seconds for step in steps) / shared >= 48, problem


@pytest.mark.parametrize("prepared", [False, True], ids=["plain", "prepared"])
@pytest.mark.parametrize("l2_mebibytes", [1, 2])
def test_forty_new_image_sizes_need_at_most_three_new_kernels(
    layer, last, prepared, l2_mebibytes, monkeypatch
):
    monkeypatch.setattr(cpu(), "l2_bytes", l2_mebibytes << 20)

    def builds(height, width):
        solution = default_solution(problem_of(layer, last, 1, height, width), prepared)
        return {Build.of(step) for step in solution.prepare + solution.steps if not step.when}

    needed = set().union(*(builds(9 + 3 * step, 10 + 7 * step % 120) for step in range(40)))
    needed |= set().union(*(builds(size, size + 1) for size in range(9, 209, 5)))
    assert len(needed - builds(56, 56)) <= 3

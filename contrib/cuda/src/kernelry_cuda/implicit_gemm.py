"""Forward convolution as one matrix product on tensor cores."""

import functools
import importlib.util
from typing import TYPE_CHECKING, cast

from kernelry.problems import ConvProblem
from kernelry.solvers import Context, Refusal, Solution, Verdict, hookimpl
from kernelry_cuda import cost
from kernelry_cuda.card import Card
from kernelry_cuda.space import tilings
from kernelry_cuda.steps import solution_of
from kernelry_cuda.tiling import Config, Tiling

if TYPE_CHECKING:
    from kernelry_cuda.device import Gpu

_DTYPES = ("float32", "float16", "bfloat16")
_FREE_WORKSPACE = 2 << 20
_SEARCHED = 16


class ImplicitGemm:
    """float32 takes three TF32 products, of high and low parts, and keeps its accuracy."""

    name = "cuda.implicit_gemm"
    primitive = "conv"
    device = "cuda"
    extras = ("residual",)

    @hookimpl
    def is_applicable(self, problem: ConvProblem, context: Context) -> Verdict:
        if problem.dtype not in _DTYPES:
            return Refusal(f"needs dtype={' or '.join(_DTYPES)}, got {problem.dtype}")
        major, minor = _card(context).capability
        if major < 8:
            return Refusal(f"needs compute capability 8.0 or later, got {major}.{minor}")
        if importlib.util.find_spec("triton") is None:
            return Refusal("needs Triton, which is not installed; install kernelry-cuda[gpu]")
        return True

    @hookimpl
    def get_default_config(self, problem: ConvProblem, context: Context) -> Config:
        return self.get_search_space(problem, context)[0]

    @hookimpl
    def get_search_space(self, problem: ConvProblem, context: Context) -> tuple[Config, ...]:
        return _promising(problem, _card(context), context.prepared, context.workspace_limit)

    @hookimpl
    def is_valid_config(self, problem: ConvProblem, context: Context, config: Config) -> bool:
        return any(tiling.config == config for tiling in tilings(problem, _card(context)))

    @hookimpl
    def estimate_seconds(self, problem: ConvProblem, context: Context, config: Config) -> float:
        return cost.seconds(Tiling(problem, config, context.prepared), _card(context))

    @hookimpl
    def get_solution(self, problem: ConvProblem, context: Context, config: Config) -> Solution:
        return solution_of(Tiling(problem, config, context.prepared), _card(context))


def _card(context: Context) -> Card:
    return cast("Gpu", context.device).card


@functools.lru_cache(maxsize=64)  # Planning asks several times.
def _promising(
    problem: ConvProblem, card: Card, prepared: bool, limit: int | None
) -> tuple[Config, ...]:
    """The configs with the best estimates, among those that are modest with memory."""
    operands = problem.operands
    room = max(_FREE_WORKSPACE, operands["x"].nbytes + operands["y"].nbytes)
    room = room if limit is None else min(room, limit)
    ranked = sorted(
        tilings(problem, card, prepared),
        key=lambda tiling: (max(tiling.workspace, room), cost.seconds(tiling, card)),
    )
    return tuple(tiling.config for tiling in ranked[:_SEARCHED])

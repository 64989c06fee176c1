"""The solvers differ in their formulas, and in how they share a channel among tasks."""

from collections.abc import Callable
from typing import Any

import attrs

from kernelry.planning.groups import Groups, Recipe, Schedule, best_schedule, with_axes
from kernelry.problems import BatchNorm, BatchNormBackward, BatchNormTrain, FoldBatchNorm, Problem
from kernelry.problems.batch_norm import OverBatch
from kernelry.problems.tensor import Shape
from kernelry.solvers import Context, Solution, Verdict, hookimpl, operands, require

_KERNELS = "kernelry_batchnorm.kernels"


def _groups(problem: Problem, axes: Shape, *elements: str) -> Groups:
    buffers = operands(problem)
    large = {name: buffers.pop(name) for name in elements}
    small = {name: with_axes(buffer, axes) for name, buffer in buffers.items()}
    return Groups.of(large[elements[0]].tensor.shape, axes, large, small)


def _recipe(problem: OverBatch, name: str, passes: int, **options: Any) -> Recipe:
    options["activation"] = problem.activation
    scalars = {n: getattr(problem, n) for n in ("eps", "momentum") if hasattr(problem, n)}
    cycles = 2 * passes + (0 if problem.activation in (None, "relu") else 8)
    return Recipe(f"{_KERNELS}:{name}", passes, options, scalars, cycles)


def _inference(problem: BatchNorm) -> tuple[Groups, Recipe]:
    return _groups(problem, problem.axes, "x", "y"), _recipe(problem, "inference", 1)


def _training(problem: BatchNormTrain) -> tuple[Groups, Recipe]:
    return _groups(problem, problem.axes, "x", "y"), _recipe(problem, "training", 2)


def _backward(problem: BatchNormBackward) -> tuple[Groups, Recipe]:
    recipe = _recipe(problem, "backward", 2 + problem.recompute, recompute=problem.recompute)
    return _groups(problem, problem.axes, "x", "dy", "dx"), recipe


def _folding(problem: FoldBatchNorm) -> tuple[Groups, Recipe]:
    recipe = Recipe(f"{_KERNELS}:folding", 1, scalars={"eps": problem.eps}, cycles=1)
    return _groups(problem, tuple(range(1, problem.rank)), "w", "new_w"), recipe


@attrs.frozen
class BatchNormSolver:
    name: str
    primitive: str
    describe: Callable[[Any], tuple[Groups, Recipe]]

    mode: str | None = None
    """The only one that it takes."""

    split: bool | None = None
    """Whether tasks share a channel and their sums are added up; with None, only if that pays."""

    extras = ("strides",)

    def _schedule(self, problem: Problem, context: Context) -> Schedule:
        if self.split is None:
            return best_schedule(*self.describe(problem), context)
        return Schedule(*self.describe(problem), context, self.split)

    @hookimpl
    def is_applicable(self, problem: Problem) -> Verdict:
        return require(problem, mode=self.mode) if self.mode else True

    @hookimpl
    def get_solution(self, problem: Problem, context: Context) -> Solution:
        return self._schedule(problem, context).solution()

    @hookimpl
    def estimate_seconds(self, problem: Problem, context: Context) -> float:
        return self._schedule(problem, context).seconds


_DIRECTIONS: dict[str, tuple[str, Any]] = {
    "train": (BatchNormTrain.primitive, _training),
    "backward": (BatchNormBackward.primitive, _backward),
}
_WAYS = {
    "spatial_single": ("spatial", False),
    "spatial_multiple": ("spatial", True),
    "per_activation": ("per_activation", None),
}
SOLVERS = (
    *(
        BatchNormSolver(f"batchnorm.{direction}_{way}", *_DIRECTIONS[direction], *_WAYS[way])
        for direction in _DIRECTIONS
        for way in _WAYS
    ),
    BatchNormSolver("batchnorm.inference", BatchNorm.primitive, _inference),
    BatchNormSolver("batchnorm.fold", FoldBatchNorm.primitive, _folding),
)

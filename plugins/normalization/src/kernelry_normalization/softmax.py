"""Plans softmax, its logarithm and their gradients."""

from kernelry.planning.groups import Groups, Plan, Planner, Recipe, Rows, Schedule, schedules
from kernelry.problems import LogSoftmax, Softmax, SoftmaxBackward
from kernelry.problems.softmax import AlongAxis
from kernelry.solvers import Context, operands

_KERNELS = "kernelry_normalization.softmax_kernels"


def _groups(problem: AlongAxis) -> Groups:
    return Groups.of(problem.x, problem.axes, operands(problem), {})


def forward(problem: Softmax, context: Context) -> dict[str, Plan]:
    def recipe(keep: str | None) -> Recipe:
        return Recipe(f"{_KERNELS}:softmax", 3, {"keep": keep}, cycles=7 if keep else 11)

    groups = _groups(problem)
    plans = schedules(groups, recipe("y" if problem.dtype == problem.sum_dtype else None), context)
    if "rows" in plans:
        plans["rows"] = Rows(groups, recipe("carried"), context)
    if "split" in plans:  # The exponentials would go to memory and back, which takes longer.
        plans["split"] = Schedule(groups, recipe(keep=None), context, split=True)
    return plans


def logarithm(problem: LogSoftmax, context: Context) -> dict[str, Plan]:
    return schedules(_groups(problem), Recipe(f"{_KERNELS}:log_softmax", 3, cycles=7), context)


def backward(problem: SoftmaxBackward, context: Context) -> dict[str, Plan]:
    options, cycles = {"logarithmic": problem.logarithmic}, 8 if problem.logarithmic else 3
    recipe = Recipe(f"{_KERNELS}:backward", 2, options, cycles=cycles)
    return schedules(_groups(problem), recipe, context)


PLANS: dict[str, Planner] = {
    "softmax": forward,
    "log_softmax": logarithm,
    "softmax_backward": backward,
    "log_softmax_backward": backward,
}

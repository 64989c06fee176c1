"""Each solver reads its inputs once, whatever their strides."""

import attrs

from kernelry.planning.groups import Groups, GroupSolver, Plan, Recipe, schedules, with_axes
from kernelry.problems import PreluBackward, Reduce
from kernelry.problems.reduction import NORMS
from kernelry.solvers import Context, operands

_KERNELS = "kernelry_reduction.kernels"


def _recipe(problem: Reduce) -> Recipe:
    kind, p = problem.kind, problem.p
    if kind in ("sum", "mean"):
        factor = 1 / problem.terms if kind == "mean" else 1.0
        return Recipe(f"{_KERNELS}:total", 1, scalars={"factor": factor}, cycles=1)
    if kind not in NORMS:
        return Recipe(f"{_KERNELS}:extreme_or_product", 1, {"kind": kind}, cycles=2)
    root = 1 / p if kind.endswith("norm") else 1.0
    scalars = {
        "p": p,
        "root": root,
        "eps": problem.eps,
        "eps_root": problem.eps ** min(root, 1),  # It matters only for p > 1.
        "clamped": float(kind.startswith("clamped")),
    }
    known = int(p) if p in (1, 2) else None
    return Recipe(f"{_KERNELS}:norm", 1, {"p": known}, scalars, cycles=1 if known else 25)


def _reduce(problem: Reduce, context: Context) -> dict[str, Plan]:
    x, y = operands(problem).values()
    y = y if problem.keepdims else with_axes(y, problem.axes)
    groups = Groups.of(problem.x, problem.axes, {"x": x}, {"y": y})
    return schedules(groups, _recipe(problem), context)


def _prelu_backward(problem: PreluBackward, context: Context) -> dict[str, Plan]:
    buffers = operands(problem)
    slopes = {name: buffers.pop(name) for name in ("slope", "dslope")}
    slopes = {n: attrs.evolve(b, tensor=problem.aligned(b.tensor)) for n, b in slopes.items()}
    groups = Groups.of(problem.x or (1,), problem.axes, buffers, slopes)
    return schedules(groups, Recipe(f"{_KERNELS}:prelu_backward", 1, cycles=2), context)


SOLVERS = (
    GroupSolver("reduction.reduce", Reduce.primitive, _reduce),
    GroupSolver("reduction.prelu_backward", PreluBackward.primitive, _prelu_backward),
)

"""Plans layer normalisation and its gradients."""

import attrs

from kernelry.planning.groups import (
    Chain,
    Groups,
    Plan,
    Planner,
    Recipe,
    Rows,
    best_schedule,
    schedules,
)
from kernelry.problems import LayerNorm, LayerNormBackward, Tensor
from kernelry.problems.layer_norm import OverLastAxes
from kernelry.solvers import Buffer, Context, operands, shared

_KERNELS = "kernelry_normalization.layer_norm_kernels"

Buffers = dict[str, Buffer]


def _operands(problem: OverLastAxes, *names: str) -> Buffers:
    """Those of them that the problem has."""
    buffers = operands(problem)
    return {name: buffers[name] for name in names if name in buffers}


def _rows(problem: OverLastAxes, elements: tuple[str, ...], per_row: Buffers) -> Groups:
    return Groups.of(problem.x, problem.axes, _operands(problem, *elements), per_row)


def _recipe(problem: OverLastAxes, name: str, passes: int, **options: bool) -> Recipe:
    return Recipe(f"{_KERNELS}:{name}", passes, options, {"eps": problem.eps}, cycles=3 * passes)


def forward(problem: LayerNorm, context: Context) -> dict[str, Plan]:
    rows = _rows(problem, ("x", "y", "scale", "bias"), _operands(problem, "mean", "inv_std"))
    plans = schedules(rows, _recipe(problem, "forward", 2, twice=False), context)
    if "rows" in plans:
        plans["rows"] = Rows(rows, _recipe(problem, "forward", 3, twice=True), context)
    return plans


def backward(problem: LayerNormBackward, context: Context) -> dict[str, Plan]:
    """In general the inputs are read twice: by columns for dscale and dbias, and then by rows for
    dx, which may overwrite them. Short rows are read once."""
    elements, saved = ("x", "dy", "dx", "scale"), _operands(problem, "mean", "inv_std")
    known = {"centre": saved["mean"], "unit": saved["inv_std"]} if saved else _scratch(problem)
    before: list[Plan] = []
    if not saved:
        measure = _recipe(problem, "statistics", 1)
        before.append(best_schedule(_rows(problem, ("x",), known), measure, context))
    data, gradients = _operands(problem, "x", "dy") | known, _operands(problem, "dscale", "dbias")
    columns = Groups.of(problem.x, range(problem.axis), data, gradients)
    recipe = _recipe(problem, "parameter_gradients", 1, from_parts=False)
    before.append(best_schedule(columns, recipe, context))

    names = {"centre": "mean", "centre_rest": "mean_rest", "unit": "inv_std"}
    rows = _rows(problem, elements, {names[name]: buffer for name, buffer in known.items()})
    recipe = _recipe(problem, "backward", 2, measure=False, columns=False)
    plans: dict[str, Plan] = {
        name: Chain((*before, plan)) for name, plan in schedules(rows, recipe, context).items()
    }
    if "rows" in plans and rows.by_rows:
        plans["rows"] = _in_one_read(problem, _rows(problem, elements, saved), context)
    return plans


def _scratch(problem: LayerNormBackward) -> Buffers:
    """For the statistics that were not saved."""
    shape = problem.x[: problem.axis] + (1,) * len(problem.axes)
    tensor = problem.tensor(shape, problem.sum_dtype)
    names = "centre", "unit", "centre_rest"
    return {n: attrs.evolve(shared(n, shape, tensor.dtype), tensor=tensor) for n in names}


def _in_one_read(problem: LayerNormBackward, groups: Groups, context: Context) -> Plan:
    measure = not problem.statistics
    recipe = _recipe(problem, "backward", 2 + 2 * measure, measure=measure, columns=True)
    rows = Rows(groups, recipe, context, columns=("scale_sum", "bias_sum"))
    tasks, pitch = rows.column_sums["scale_sum"].tensor.shape
    # A task's sums lie like a row of x.
    shape, strides = problem.x[problem.axis :], problem.inputs["x"].strides[problem.axis :]
    tensor = Tensor((tasks, *shape), problem.sum_dtype, (pitch, *strides))
    parts = {
        name.replace("sum", "parts"): attrs.evolve(buffer, tensor=tensor)
        for name, buffer in rows.column_sums.items()
    }
    columns = Groups.of(tensor.shape, (0,), parts, _operands(problem, "dscale", "dbias"))
    recipe = _recipe(problem, "parameter_gradients", 1, from_parts=True)
    return Chain((rows, best_schedule(columns, recipe, context)))


PLANS: dict[str, Planner] = {"layer_norm": forward, "layer_norm_backward": backward}

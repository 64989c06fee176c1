"""Packs a convolution's weights into panels: [panel][tap][channel][filters side by side]."""

import math
from typing import Any

import numpy as np

from kernelry.planning import costs
from kernelry.planning.costs import ceil_div
from kernelry.problems import ConvProblem
from kernelry.solvers import Context, Kernel, NativeStep, operands, packed, table

_BLOCK = 1024  # weights of each filter in one task


def pack_weights(
    problem: ConvProblem, context: Context, groups: int, width: int, pitch: int
) -> tuple[dict[str, Any], NativeStep]:
    """Panels of `width` filters, in rows of `pitch` values, that start anew with each group.

    Returns the arguments by which a kernel finds them, and the step that makes them.
    """
    filters, channels, depth = problem.w[0] // groups, problem.w[1], math.prod(problem.w[1:])
    panels, blocks = ceil_div(filters, width), ceil_div(depth, _BLOCK)
    places = np.arange(depth).reshape(-1, channels)
    weights = packed("weights", groups * panels * depth * pitch, problem.sum_dtype)
    made = {
        "packed": weights,
        "not_finite": packed("not_finite", groups * panels * blocks, "int64"),
        "pack_blocks": blocks,
    }
    arguments = {
        **made,
        **{name: buffer for name, buffer in operands(problem).items() if name in ("w", "w_zero")},
        "places": table(places if problem.w_channels_last else places.T),
        "filters": filters,
        "depth": depth,
        "panels": panels,
        "width": width,
        "pitch": pitch,
        "block": _BLOCK,
    }
    kernel = Kernel("kernelry.simd.transpose:pack_kernel", dtype=problem.sum_dtype)
    seconds = packing_seconds(weights.tensor.size, context)
    return made, NativeStep(kernel, arguments, groups * panels * blocks, seconds)


def packing_seconds(values: int, context: Context) -> float:
    shuffles = 4 * values / costs.cpu_of(context).target.lanes + 300
    return costs.seconds(shuffles, 1.5 * costs.memory_cycles(8 * values, 8 * values, context))

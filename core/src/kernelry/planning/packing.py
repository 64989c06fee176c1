"""Packs a convolution's weights into panels: [panel][tap][channel][filters side by side]."""

import math

import numpy as np

from kernelry.planning import costs
from kernelry.planning.costs import ceil_div
from kernelry.problems import ConvProblem
from kernelry.solvers import Buffer, Context, Kernel, NativeStep, operands, packed, table

_BLOCK = 1024  # weights of each filter in one task


def pack_weights(
    problem: ConvProblem, context: Context, groups: int, width: int, pitch: int
) -> tuple[Buffer, NativeStep]:
    """Panels of `width` filters, in rows of `pitch` values, that start anew with each group."""
    filters, channels, depth = problem.w[0] // groups, problem.w[1], math.prod(problem.w[1:])
    panels, blocks = ceil_div(filters, width), ceil_div(depth, _BLOCK)
    places = np.arange(depth).reshape(-1, channels)
    weights = packed("weights", groups * panels * depth * pitch)
    arguments = {
        "w": operands(problem)["w"],
        "packed": weights,
        "places": table(places if problem.w_channels_last else places.T),
        "filters": filters,
        "depth": depth,
        "panels": panels,
        "width": width,
        "pitch": pitch,
        "block": _BLOCK,
        "blocks": blocks,
    }
    kernel = Kernel("kernelry.simd.transpose:pack_kernel")
    seconds = packing_seconds(weights.tensor.size, context)
    return weights, NativeStep(kernel, arguments, groups * panels * blocks, seconds)


def packing_seconds(values: int, context: Context) -> float:
    shuffles = 4 * values / costs.cpu_of(context).target.lanes + 300
    return costs.seconds(shuffles, 1.5 * costs.memory_cycles(8 * values, 8 * values, context))

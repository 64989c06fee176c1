"""What the kernels' copies and arithmetic cost."""

import math

from kernelry_direct.planar.plan import Plan
from kernelry_direct.sliding import tile_counts


def convolving_cycles(plan: Plan, of_weights: bool, copies: int = 1) -> float:
    """For all bands, each of which is copied so often."""
    g = plan.g
    band = g.filters * _tile_cycles(plan, of_weights) + copies * _copy_cycles(plan)
    return g.batch * g.groups * plan.bands.count * band


def _tile_cycles(plan: Plan, of_weights: bool) -> float:
    """For the tiles of one filter."""
    g, segments, lanes = plan.g, plan.segments, plan.lanes
    length, longer = divmod(g.window[plan.axis], plan.chains)
    counts = segments.counts(length), segments.counts(length + 1)
    rows, columns = g.y_size[1] / plan.bands.grid[1], g.y_size[2] / plan.bands.grid[2]
    lines = [(rows, int(columns) // lanes), (rows, int(columns % lanes > 0))]
    if plan.axis == 1:
        lines = [(math.ceil(columns / lanes), math.ceil(rows))]
    cycles = 0.0
    for number, vectors in lines:
        for size, count in tile_counts(vectors, plan.sizes):
            along = sum(
                (counts[0][taps] * (plan.chains - longer) + counts[1][taps] * longer)
                * _segment_cycles(size, taps, of_weights)
                for taps in segments.lengths
            )
            cycles += number * count * (along * (g.depth // g.window[plan.axis]) + size + 15)
    return cycles


def _copy_cycles(plan: Plan) -> float:
    each = 1 + 1.5 * plan.shuffled_stride if plan.shuffled_stride else 3 * plan.lanes
    row = each * plan.copied_columns / plan.lanes + 5
    return plan.values / plan.pitch * (row + 10 / plan.height) + 100


def _segment_cycles(size: int, taps: int, of_weights: bool) -> float:
    """Most loads are not aligned, and so count twice."""
    moves = size + taps - 1 + (1.5 if of_weights else 0.5) * taps
    return max(size * taps / 2, moves, 3 * taps) + 2

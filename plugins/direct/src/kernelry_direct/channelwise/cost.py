"""What the kernels' arithmetic costs."""

import math

from kernelry_direct.channelwise.plan import Plan
from kernelry_direct.sliding import tile_counts


def walk_cycles(plan: Plan, of_weights: bool) -> float:
    """For all tiles and their tables: of a correlation, or of the weight gradient."""
    c, lanes = plan.c, plan.lanes
    rows = math.prod(c.g.window[:2]) * c.rows_inside
    phases = math.prod(map(len, c.phases))
    chains = [plan.segments.counts(len(phase.taps)) for phase in c.phases[2] if phase.taps]
    segments = {taps: rows * sum(each[taps] for each in chains) for taps in plan.segments.lengths}
    line = 0.0
    for size, count in tile_counts(c.grid[2], plan.sizes):
        tile = phases * (10 + size * (6 if lanes.kind == "channels" and not of_weights else 1.5))
        for taps, number in segments.items():
            loads, products = (size - 1) * plan.stride + taps, size * taps / 2
            moves = loads + (2 if of_weights else 0.5) * taps
            step = max(products + 0.3 * loads * lanes.shuffles, moves, 3 * taps)
            tile += number * (lanes.passes * (step + 1) + 3)
        line += count * tile
    tables = sum(segments.values()) * (15 * plan.strips + c.grid[2] * plan.stride / 4)
    pointing = tables + 40 * phases * plan.strips
    return plan.lines / plan.strips * (lanes.vectors * line + plan.splits * pointing)

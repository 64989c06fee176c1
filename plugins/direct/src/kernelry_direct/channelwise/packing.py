"""Says where in w the packed weights belong, for packing them and for unpacking their gradients."""

from typing import Any

import numpy as np

from kernelry.planning.costs import ceil_div
from kernelry.solvers import table
from kernelry_direct.channelwise.correlation import Correlation
from kernelry_direct.channelwise.lanes import Lanes


def packing_arguments(
    c: Correlation, lanes: Lanes, segments: list[tuple[int, ...]]
) -> dict[str, Any]:
    """Packed, the weights are [vector][segment][pass][tap][lane]; `segments` lists their taps.

    A weight's place in w is the sum of its vector's, its lane's and its row's. Rows that are
    neighbours in w make a run, which is transposed as a square, unless the lanes are neighbours.
    """
    g, (filter_step, channel_step, tap_step) = c.g, c.w_steps
    (group, first, shared, _, used), group_step = lanes.contents(), g.filters * g.depth
    lane, passes = np.arange(lanes.width), np.arange(lanes.passes)[:, None]
    if lanes.kind == "channels":
        offsets, pass_step = lane * channel_step, lanes.width * channel_step
        used = np.minimum(g.channels - passes * lanes.width, lanes.width)
    else:
        offsets = lane // g.filters * group_step + lane % g.filters * filter_step
        pass_step = channel_step
    offsets = offsets[np.minimum(lane, np.max(used) - 1)]
    adjacent = offsets[1] <= 1 and np.diff(offsets).max() <= 1

    taps, counts = np.concatenate(segments), np.array(list(map(len, segments)))
    lengths, starts = np.repeat(counts, counts), np.repeat(np.cumsum(counts) - counts, counts)
    packed = starts * (lanes.passes - 1) + np.arange(len(taps)) + passes * lengths
    rows = np.broadcast_arrays(taps * tap_step + passes * pass_step, used, packed * lanes.width)
    places, used, packed = np.reshape(rows, (3, -1))[:, np.argsort(rows[0], None)]
    firsts = _run_starts(places, 1 if adjacent else lanes.width)
    runs = firsts, np.diff(firsts, append=len(places)), places[firsts], used[firsts]
    vectors = np.broadcast_arrays(group * group_step + first * filter_step, shared)
    return {
        "w_vectors": table(np.stack(vectors, 1)),
        "w_lanes": table(offsets),
        "w_runs": table(np.stack(runs, 1)),
        "w_run_count": len(firsts),
        "w_adjacent": int(adjacent),
        "packed_places": table(packed),
    }


def _run_starts(places: np.ndarray, longest: int) -> np.ndarray:
    numbers = np.arange(len(places))
    starts = np.where(np.diff(places, prepend=-2) == 1, 0, numbers)
    return np.flatnonzero((numbers - np.maximum.accumulate(starts)) % longest == 0)


def packing_cycles(c: Correlation, lanes: Lanes) -> float:
    """In either direction."""
    g, (filter_step, channel_step, tap_step) = c.g, c.w_steps
    lane_step = channel_step if lanes.kind == "channels" else filter_step
    if lane_step == 1 and lanes.kind != "groups":
        return lanes.vectors * (4 * lanes.depth + 60)
    run = g.taps if tap_step == 1 else 1
    if lanes.kind != "channels" and filter_step == g.depth:
        run = lanes.depth
    squares = lanes.depth / run * ceil_div(run, lanes.width)
    return lanes.vectors * (5 * lanes.width * squares + 2 * lanes.depth + 60)

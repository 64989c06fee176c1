"""A data gradient as forward convolutions of dy, one for each phase of the stride.

Inputs that are a whole number of strides apart were read by the same taps. Those taps, flipped and
with channels and filters swapped, make a filter that passes over dy without a stride.
"""

import functools
import itertools
import math
from collections.abc import Iterator
from typing import Any, NamedTuple

import attrs
import numpy as np

from kernelry.planning import costs
from kernelry.planning.costs import ceil_div
from kernelry.problems import ConvBackwardData, ConvProblem
from kernelry.problems.tensor import Shape
from kernelry.solvers import Buffer, Context, Kernel, NativeStep, counters, operands, packed, table

_TASK_VALUES = 1 << 14
_FEWEST_TRANSPOSED = 4  # filters in a group; fewer are quicker to copy one by one


class AxisPhase(NamedTuple):
    first: int
    """The phase's first place in dx."""

    taps: range
    dilation: int

    offset: int
    """The place in dy that the first of those taps brings to the first of dx."""


@attrs.frozen
class Phase:
    problem: ConvProblem
    """Its x is dy, and its y this phase of dx."""

    first: Shape
    taps: tuple[range, ...]

    def band(self, images: int, start: int, stop: int) -> ConvProblem | None:
        """Only some images, and only these outputs along the first axis, if it has any there."""
        problem, count = self.problem, self.problem.y[2]
        (before, after), *others = problem.padding
        padding = (before - start, after - max(count - stop, 0)), *others
        part = attrs.evolve(problem, x=(images, *problem.x[1:]), padding=padding)
        return part if start < count else None


def axis_phases(window: int, stride: int, gap: int, before: int) -> Iterator[AxisPhase]:
    """Input i meets output o through tap t if i + before == o * stride + t * gap."""
    common = math.gcd(stride, gap)
    for least in range(min(stride // common, window)):
        first, taps = (least * gap - before) % stride, range(least, window, stride // common)[::-1]
        yield AxisPhase(first, taps, gap // common, (first + before - taps[0] * gap) // stride)


def _axes(forward: ConvProblem, axis: int) -> list[AxisPhase]:
    stride, gap, (before, _) = forward.stride[axis], forward.dilation[axis], forward.padding[axis]
    return [
        phase if len(phase.taps) > 1 else phase._replace(dilation=1)
        for phase in axis_phases(forward.window[axis], stride, gap, before)
        if phase.first < forward.x[2 + axis]
    ]


@functools.lru_cache(maxsize=16)
def phases_of(problem: ConvBackwardData) -> list[Phase]:
    """Those that any tap reaches; one with the most taps comes first."""
    forward, phases = problem.forward, []
    for axes in itertools.product(*(_axes(forward, axis) for axis in range(forward.rank))):
        padding = []
        for axis, size, stride, outputs in zip(axes, forward.x[2:], forward.stride, forward.y[2:]):
            reach = ceil_div(size - axis.first, stride) + (len(axis.taps) - 1) * axis.dilation
            padding.append((-axis.offset, axis.offset + reach - outputs))
        first, taps, dilation, _ = zip(*axes)
        w = forward.x[1], forward.w[0] // forward.groups, *map(len, taps)
        phase = attrs.evolve(
            forward,
            x=forward.y,
            w=w,
            stride=(1,) * forward.rank,
            padding=tuple(padding),
            dilation=dilation,
            bias=problem.bias,
            w_channels_last=min(w[1], math.prod(w[2:])) > 1,
        )
        phases.append(Phase(phase, first, taps))
    return sorted(phases, key=lambda phase: -math.prod(phase.problem.window))


def flipping_seconds(problem: ConvBackwardData, context: Context) -> float:
    w, filters = problem.inputs["w"], problem.forward.w[0] // problem.forward.groups
    lanes = costs.target_for(problem, context).lanes
    each = 2.5 if filters < _FEWEST_TRANSPOSED else 5 * ceil_div(filters, lanes) / filters
    memory = 1.5 * costs.memory_cycles(2 * w.nbytes, 2 * w.nbytes, context)
    return costs.seconds(each * w.size + 300, memory)


def flip_weights(
    problem: ConvBackwardData, context: Context
) -> tuple[list[Buffer], Buffer, NativeStep]:
    """Each phase's weights, a flag for any that is not finite, and the step that makes them."""
    forward, phases = problem.forward, phases_of(problem)
    filters, channels, depth = (
        forward.w[0] // forward.groups,
        forward.w[1],
        math.prod(forward.w[1:]),
    )
    # A phase's weights are [channel][tap][filter]. Taps that reach no input go after them all.
    sizes = [math.prod(phase.problem.w) for phase in phases]
    starts = [0, *itertools.accumulate(sizes)]
    weights = packed("flipped", starts[-1] + forward.x[1] * filters, problem.dtype)
    first, step = np.full(forward.window, starts[-1]), np.full(forward.window, filters)
    for phase, start in zip(phases, starts):
        taps, window = np.ix_(*phase.taps), phase.problem.window
        first[taps] = start + filters * np.arange(math.prod(window)).reshape(window)
        step[taps] = filters * math.prod(window)
    places = first.ravel() + np.arange(channels).reshape(-1, 1) * step.ravel()
    pairs = np.stack(np.broadcast_arrays(places, channels * step.ravel()), axis=-1)

    block = min(depth, max(_TASK_VALUES // filters // 16 * 16, 64))
    groups = max(_TASK_VALUES // (filters * depth), 1)
    tasks = ceil_div(forward.groups, groups) * ceil_div(depth, block)
    flag = packed("flipped_not_finite", 1, "int64")
    arguments: dict[str, Any] = {
        "w": operands(problem)["w"],
        "flipped": weights,
        "places": table(pairs.swapaxes(0, 1) if forward.w_channels_last else pairs),
        "groups": forward.groups,
        "filters": filters,
        "depth": depth,
        "task_groups": groups,
        "block": block,
        "tasks": tasks,
        "tally": counters("flipping", 2),
        "not_finite": flag,
    }
    options = {"one_by_one": filters < _FEWEST_TRANSPOSED}
    kernel = Kernel("kernelry.simd.phases:flip_kernel", options, problem.sum_dtype)
    parts = [
        attrs.evolve(weights + start, tensor=phase.problem.inputs["w"])
        for phase, start in zip(phases, starts)
    ]
    return parts, flag, NativeStep(kernel, arguments, tasks, flipping_seconds(problem, context))

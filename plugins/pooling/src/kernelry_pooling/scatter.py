"""The gradient of a maximum, at a cost that does not grow with the window."""

import math
from typing import Any

import attrs
import numpy as np

from kernelry.planning import costs
from kernelry.planning.costs import ceil_div, even_block
from kernelry.planning.nests import Loop, Nest, broadcast_strides
from kernelry.problems import PoolBackward, Tensor
from kernelry.solvers import (
    Context,
    Kernel,
    NativeStep,
    Refusal,
    Solution,
    Verdict,
    hookimpl,
    operands,
    private,
    require,
    table,
)
from kernelry_pooling.sweep import Sweep
from kernelry_pooling.taps import Taps

# Elements of dx in a task. Few stay in L1 from their clearing to their last addition.
_FEW_ELEMENTS, _MOST_ELEMENTS = 6 << 10, 128 << 10
_OVERLAPS_PER_BAND = 4
_FEW_CHANNELS = 16


def is_dense(tensor: Tensor, channels_last: bool) -> bool:
    return tensor.matches(Tensor.dense(tensor.shape, tensor.dtype, channels_last))


@attrs.frozen
class _Plan:
    problem: PoolBackward
    sweep: Sweep

    channels: int
    """Those that take turns in dx."""

    outer: Taps
    """The outermost spatial axis, whose positions are called lines."""

    @classmethod
    def of(cls, problem: PoolBackward) -> "_Plan":
        sweep = Sweep.of(problem)
        channels = 1 if is_dense(problem.outputs["dx"], channels_last=False) else sweep.planes
        axes = [taps for taps in sweep.axes if taps.results * taps.sources > 1]
        return cls(problem, sweep, channels, (axes or sweep.axes)[0])

    @property
    def pixels(self) -> int:
        return math.prod(self.problem.x[2:])

    @property
    def line(self) -> int:
        return self.pixels // self.outer.results

    @property
    def rounds(self) -> bool:
        """Whether the type of dx is too narrow for the sums that overlapping windows make."""
        overlaps = any(taps.most > 1 for taps in self.sweep.axes)
        return overlaps and self.sweep.dtype != self.problem.dtype

    @property
    def band(self) -> int:
        """The pixels of a task. A window that reaches into two bands is read for both."""
        outer, line = self.outer, self.line
        stride = outer.axis.stride if outer.axis.window else ceil_div(outer.results, outer.sources)
        least = stride * max(_OVERLAPS_PER_BAND * (outer.reach(1) - 1), 1)
        lines = ceil_div(max(_FEW_ELEMENTS // (line * self.channels), least), stride) * stride
        most = max(_MOST_ELEMENTS // self.channels, 1)
        whole_lines = most // line * line or (most if self.rounds else line)
        return min(lines * line, whole_lines, self.pixels)

    @property
    def visits(self) -> float:
        """How often a window is read."""
        lines = ceil_div(self.band, self.line)
        return max(self.pixels / self.band * self.outer.reach(lines) / self.outer.sources, 1)

    def windows(self) -> dict[str, Any]:
        """Their loops, and for each band the range of a plane's windows that reach into it."""
        problem, outer = self.problem, self.outer
        strides = {name: broadcast_strides(t, problem.y) for name, t in problem.inputs.items()}
        planes = broadcast_strides(problem.outputs["dx"], problem.x)[:2]
        strides["dx"] = (*planes, *[0] * len(problem.axes))
        images, channels, *spatial = (
            Loop(size, {name: steps[axis] for name, steps in strides.items()})
            for axis, size in enumerate(problem.y)
        )
        # A few channels would make a poor inner loop, so each has a turn at a run of pixels.
        turns = self.channels if self.channels < _FEW_CHANNELS else 1
        between, inner = [channels] * (self.channels == 1), [channels] * (self.channels > turns)
        nest = Nest.merged(strides, [images, *between, *spatial, *inner])
        count = math.prod(loop.size for loop in spatial + inner)
        starts = np.arange(0, self.pixels, self.band)
        lasts = np.minimum(starts + self.band, self.pixels) - 1
        ends = [outer.hull(starts // self.line)[0], outer.hull(lasts // self.line)[1]]
        return {
            "nest": nest,
            "windows": count,
            "ends": table(np.stack(ends, axis=1) * (count // outer.sources)),
            "turns": turns,
            "turn_strides": (channels.strides["dy"], channels.strides["indices"]),
        }


class Scatter:
    name, primitive = "pooling.scatter_backward", "pool_backward"
    extras = ("strides",)

    @hookimpl
    def is_applicable(self, problem: PoolBackward) -> Verdict:
        dx = problem.outputs["dx"]
        if not (is_dense(dx, channels_last=False) or is_dense(dx, channels_last=True)):
            return Refusal(f"needs dx dense, channels first or last, got the strides {dx.strides}")
        return require(problem, kind="max")

    @hookimpl
    def estimate_seconds(self, problem: PoolBackward, context: Context) -> float:
        plan = _Plan.of(problem)
        adding = math.prod(problem.y) * (1.5 + plan.visits)
        clearing = math.prod(problem.x) / plan.sweep.lanes(context) * (1 + 2 * plan.rounds)
        return costs.streaming_seconds(problem, context, adding + clearing)

    @hookimpl
    def get_solution(self, problem: PoolBackward, context: Context) -> Solution:
        plan = _Plan.of(problem)
        planes, bands = math.prod(problem.x[:2]) // plan.channels, ceil_div(plan.pixels, plan.band)
        fitting = _FEW_ELEMENTS // (plan.pixels * plan.channels) if bands == 1 else 1
        per_task, windows = even_block(planes, fitting), plan.windows()
        nest = windows.pop("nest")
        arguments = {
            **operands(problem),
            **windows,
            "nest": nest.table(),
            "channels": plan.channels,
            "planes": planes,
            "pixels": plan.pixels,
            "planes_per_task": per_task,
            "bands": bands,
            "band_pixels": plan.band,
        }
        if plan.rounds:
            room = per_task * plan.band * plan.channels
            arguments["sums"] = private("sums", room, plan.sweep.dtype)
        options = {"packed": all(nest.inner.strides[name] == 1 for name in problem.inputs)}
        kernel = Kernel(
            "kernelry_pooling.kernels.scatter:scatter_kernel", options, plan.sweep.dtype
        )
        tasks, seconds = ceil_div(planes, per_task) * bands, self.estimate_seconds(problem, context)
        return Solution([NativeStep(kernel, arguments, tasks, seconds)])

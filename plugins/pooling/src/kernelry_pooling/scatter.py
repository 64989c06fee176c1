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

# Elements of dx in a task.
_FEW_ELEMENTS = 6 << 10  # stay in L1 from their clearing to their last addition
_WHOLE_ELEMENTS = 128 << 10  # of a plane that is not worth cutting into bands
_MOST_SUMS = 192 << 10  # in workspace
_MOST_ELEMENTS = 1 << 20

_OVERLAPS_PER_BAND = 8
_MANY_CHANNELS = 8  # Fewer would make a poor innermost loop.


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
    def planes(self) -> int:
        return math.prod(self.problem.x[:2]) // self.channels

    @property
    def pixels(self) -> int:
        return math.prod(self.problem.x[2:])

    @property
    def line(self) -> int:
        return self.pixels // self.outer.results

    @property
    def stride(self) -> int:
        """The lines from one window to the next."""
        axis = self.outer.axis
        return axis.stride if axis.window else ceil_div(axis.size, axis.outputs)

    @property
    def overlaps(self) -> bool:
        return any(taps.most > 1 for taps in self.sweep.axes)

    @property
    def rounds(self) -> bool:
        """Whether the type of dx is too narrow for the sums that overlapping windows make."""
        return self.overlaps and self.sweep.dtype != self.problem.dtype

    @property
    def band(self) -> int:
        """The pixels of a task. A window that reaches into two bands is read for both."""
        if self.pixels * self.channels <= _WHOLE_ELEMENTS:
            return self.pixels
        outer, line, stride = self.outer, self.line, self.stride
        least = stride * max(_OVERLAPS_PER_BAND * (outer.reach(1) - 1), 1)
        lines = ceil_div(max(_FEW_ELEMENTS // (line * self.channels), least), stride) * stride
        most = max((_MOST_SUMS if self.rounds else _MOST_ELEMENTS) // self.channels, 1)
        whole_lines = most // line * line or (most if self.rounds else line)
        return min(lines * line, whole_lines, self.pixels)

    @property
    def visits(self) -> float:
        """How often a window is read."""
        outer, lines = self.outer, ceil_div(self.band, self.line)
        windows = min(outer.reach(1) - 1 + ceil_div(lines, self.stride), outer.sources)
        return max(self.pixels / self.band * windows / outer.sources, 1)

    def _loops(self) -> tuple[Nest, Loop, bool]:
        """Over dy: a nest, one more loop, and whether that lies inside the nest's runs."""
        problem = self.problem
        strides = {name: broadcast_strides(t, problem.y) for name, t in problem.inputs.items()}
        planes = broadcast_strides(problem.outputs["dx"], problem.x)[:2]
        strides["dx"] = (*planes, *[0] * len(problem.axes))
        images, channels, *spatial = (
            Loop(size, {name: steps[axis] for name, steps in strides.items()})
            for axis, size in enumerate(problem.y)
        )
        if self.channels > 1:
            nest = Nest.merged(strides, [images, *spatial])
            return nest, channels, self.channels >= _MANY_CHANNELS
        nest = Nest.merged(strides, [images, channels, *spatial])
        # The nest divides for each of its runs, which is too often for small planes.
        if self.band == self.pixels and math.prod(problem.y[2:]) > 1:
            return nest.outer, nest.inner, True
        return nest, Loop(1, channels.strides), False

    def windows(self) -> dict[str, Any]:
        """Their loops, and for each band the steps of a plane's nest that reach into it."""
        (nest, extra, is_inside), outer = self._loops(), self.outer
        outside, inside = (nest.inner, extra) if is_inside else (extra, nest.inner)
        steps, starts = nest.size // self.planes, np.arange(0, self.pixels, self.band)
        lasts = np.minimum(starts + self.band, self.pixels) - 1
        first, stop = outer.hull(starts // self.line)[0], outer.hull(lasts // self.line)[1]
        ends = np.stack([first, stop], axis=1) * (steps // outer.sources)
        return {
            "nest": nest.table(),
            "plane_steps": steps,
            "ends": table(ends if len(ends) > 1 else [0, steps]),
            "extra": extra.size,
            "extra_inside": int(is_inside),
            "outer_strides": tuple(outside.strides.values()),
            "inner_strides": tuple(inside.strides.values()),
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
        adding = math.prod(problem.y) * (2.3 + plan.overlaps) * plan.visits
        clearing = math.prod(problem.x) / plan.sweep.lanes(context) * (2.5 + 2 * plan.rounds)
        return costs.streaming_seconds(problem, context, adding + clearing)

    @hookimpl
    def get_solution(self, problem: PoolBackward, context: Context) -> Solution:
        plan = _Plan.of(problem)
        planes, bands = plan.planes, ceil_div(plan.pixels, plan.band)
        fitting = _FEW_ELEMENTS // (plan.pixels * plan.channels) if bands == 1 else 1
        per_task, windows = even_block(planes, fitting), plan.windows()
        arguments = {
            **operands(problem),
            **windows,
            "spare": private("spare", 8, "float64"),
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
        steps = windows["inner_strides"]
        options = {
            "steps": steps if steps == (1, 1, int(plan.channels > 1)) else None,
            "overlaps": plan.overlaps,
            "shared": bands > 1 and (plan.overlaps or plan.visits > 1),
        }
        kernel = Kernel(
            "kernelry_pooling.kernels.scatter:scatter_kernel", options, plan.sweep.dtype
        )
        tasks, seconds = ceil_div(planes, per_task) * bands, self.estimate_seconds(problem, context)
        return Solution([NativeStep(kernel, arguments, tasks, seconds)])

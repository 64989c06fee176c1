"""The gradient of a maximum, at a cost that does not grow with the window."""

import math

import numpy as np

from kernelry.planning import costs
from kernelry.planning.costs import ceil_div, even_block
from kernelry.planning.nests import Loop, Nest, broadcast_strides
from kernelry.problems import PoolBackward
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

_TASK_ELEMENTS = 6 << 10  # of dx, which stay in L1 from their clearing to their last addition
_OVERLAPS_PER_BAND = 4


class Scatter:
    name, primitive = "pooling.scatter_backward", "pool_backward"
    extras = ("strides",)

    @hookimpl
    def is_applicable(self, problem: PoolBackward) -> Verdict:
        dx = problem.outputs["dx"]
        if not any(dx.matches(dx.dense(dx.shape, dx.dtype, last)) for last in (False, True)):
            return Refusal(f"needs dx dense, channels first or last, got the strides {dx.strides}")
        return require(problem, kind="max")

    @hookimpl
    def estimate_seconds(self, problem: PoolBackward, context: Context) -> float:
        clearing = math.prod(problem.x) / Sweep.of(problem).lanes(context)
        return costs.streaming_seconds(problem, context, 2.5 * math.prod(problem.y) + clearing)

    @hookimpl
    def get_solution(self, problem: PoolBackward, context: Context) -> Solution:
        sweep, dx = Sweep.of(problem), problem.outputs["dx"]
        interleaved = not dx.matches(dx.dense(dx.shape, dx.dtype))
        channels = sweep.planes if interleaved else 1
        planes, pixels = sweep.images * sweep.planes // channels, math.prod(problem.x[2:])
        windows = math.prod(problem.y[2:])

        outer = next(
            taps for taps in sweep.axes if taps.results * taps.sources > 1 or taps is sweep.axes[-1]
        )
        line_pixels = pixels // outer.results
        lines = _band(outer, line_pixels * channels)
        starts = np.arange(0, outer.results, lines)
        lasts = np.minimum(starts + lines, outer.results) - 1
        ends = np.stack([outer.hull(starts)[0], outer.hull(lasts)[1]], axis=1)
        per_task = (
            even_block(planes, _TASK_ELEMENTS // (pixels * channels)) if len(ends) == 1 else 1
        )
        strides = {n: broadcast_strides(t, problem.y) for n, t in problem.inputs.items()}
        strides["dx"] = (*broadcast_strides(dx, problem.x)[:2], *[0] * len(problem.axes))
        loops = [
            Loop(size, {n: s[at] for n, s in strides.items()}) for at, size in enumerate(problem.y)
        ]
        arguments = {
            **operands(problem),
            "nest": Nest.merged(strides, loops[:1] + loops[1 + interleaved :]).table(),
            "channel_strides": (strides["dy"][1], strides["indices"][1]),
            "channels": channels,
            "planes": planes,
            "pixels": pixels,
            "windows": windows,
            "planes_per_task": per_task,
            "bands": len(ends),
            "band_pixels": lines * line_pixels,
            "ends": table(ends * (windows // outer.sources)),
        }
        if sweep.dtype != problem.dtype and any(taps.most > 1 for taps in sweep.axes):
            room = per_task * lines * line_pixels * channels
            arguments["sums"] = private("sums", room, sweep.dtype)
        options = {"interleaved": interleaved}
        kernel = Kernel("kernelry_pooling.kernels.scatter:scatter_kernel", options, sweep.dtype)
        tasks, seconds = (
            ceil_div(planes, per_task) * len(ends),
            self.estimate_seconds(problem, context),
        )
        return Solution([NativeStep(kernel, arguments, tasks, seconds)])


def _band(outer: Taps, line: int) -> int:
    """How many lines of that many elements a task clears, along the outermost spatial axis.

    A window that reaches into two bands is read for both, so bands are longer than overlaps.
    """
    stride = ceil_div(outer.results, outer.sources)
    least = _OVERLAPS_PER_BAND * (outer.reach(1) - 1) * stride
    lines = ceil_div(max(_TASK_ELEMENTS // line, least, 1), stride) * stride
    return min(lines if outer.sources > 1 else max(_TASK_ELEMENTS // line, 1), outer.results)

"""One solver for each direction, and what it costs."""

import math
from typing import Any

from kernelry.planning.geometry import Geometry, weight_steps, zeros
from kernelry.problems import ConvBackwardBias, ConvProblem, Problem
from kernelry.solvers import Kernel, NativeStep, Solution, Verdict, hookimpl, operands

_SECONDS_PER_PRODUCT = 0.7e-9
_SECONDS_PER_TAP = 3e-9


class Naive:
    """Sums each result by itself, in float64 or, for integers, exactly."""

    extras = ("residual", "cropping")

    def __init__(self, primitive: str) -> None:
        self.primitive, self.name = primitive, f"naive.{primitive}"

    @hookimpl
    def is_applicable(self) -> Verdict:
        return True

    @hookimpl
    def estimate_seconds(self, problem: Problem) -> float:
        # Never the first choice: its results would differ from a larger problem's for no gain.
        return 1e-3 + _seconds(problem)

    @hookimpl
    def get_solution(self, problem: Problem) -> Solution:
        forward, (result,) = _forward(problem), problem.outputs.values()
        g, last = Geometry.of(forward), forward.channels_last
        arguments = {
            "bias": zeros(result.shape[1], forward.sum_dtype) if len(result.shape) > 1 else 0,
            **operands(problem),
            **g.sizes(),
            # From one channel to the next, and from one pixel or tap to the next.
            "x_steps": (1, forward.x[1]) if last else (g.x_pixels, 1),
            "y_steps": (1, forward.w[0]) if last else (g.y_pixels, 1),
            "w_steps": weight_steps(forward),
        }
        options = {"activation": forward.activation} if forward is problem else {}
        kernel = Kernel(f"kernelry_naive.kernels:{self.primitive}_kernel", options)
        tasks = math.prod(result.shape[:2])
        return Solution([NativeStep(kernel, arguments, tasks, _seconds(problem))])


def _forward(problem: Any) -> ConvProblem:
    if isinstance(problem, ConvBackwardBias):  # Any convolution with that output will do.
        w = problem.dy[1], *[1] * (len(problem.dy) - 1)
        return ConvProblem.of(problem.dy, w, groups=w[0], channels_last=problem.channels_last)
    return problem.forward


def _seconds(problem: Problem) -> float:
    forward = _forward(problem)
    # A gradient finds its pixels anew for each product, or tries all phases of the stride.
    taps = math.prod(forward.y if forward is problem else forward.x) * math.prod(forward.window)
    each = _SECONDS_PER_PRODUCT + _SECONDS_PER_TAP * (problem.primitive == "conv_backward_weights")
    return taps * _SECONDS_PER_TAP + problem.flops / 2 * each

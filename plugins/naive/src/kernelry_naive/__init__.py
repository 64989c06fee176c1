"""The solver of last resort: any problem, by its definition."""

import math
from pathlib import Path

from kernelry.planning.geometry import Geometry, weight_steps
from kernelry.problems import ConvProblem
from kernelry.solvers import Kernel, NativeStep, Solution, Verdict, hookimpl, operands

_SECONDS_PER_PRODUCT = 0.7e-9
_SECONDS_PER_TAP = 2e-9


class Conv:
    """Sums each output by itself, in float64."""

    name = "naive.conv"
    primitive = "conv"

    @hookimpl
    def is_applicable(self) -> Verdict:
        return True

    @hookimpl
    def estimate_seconds(self, problem: ConvProblem) -> float:
        taps = math.prod(problem.y) * math.prod(problem.window)
        # Never the first choice: its results would differ from a larger problem's for no gain.
        return 1e-3 + taps * (_SECONDS_PER_TAP + problem.w[1] * _SECONDS_PER_PRODUCT)

    @hookimpl
    def get_solution(self, problem: ConvProblem) -> Solution:
        g, last = Geometry.of(problem), problem.channels_last
        arguments = g.arguments(problem) | {
            "w": operands(problem)["w"],
            # From one channel to the next, and from one pixel or tap to the next.
            "x_steps": (1, problem.x[1]) if last else (g.x_pixels, 1),
            "y_steps": (1, problem.w[0]) if last else (g.y_pixels, 1),
            "w_steps": weight_steps(problem),
        }
        kernel = Kernel("kernelry_naive.kernels:conv_kernel", {"activation": problem.activation})
        seconds = problem.flops / 2 * _SECONDS_PER_PRODUCT
        return Solution([NativeStep(kernel, arguments, g.batch * problem.w[0], seconds)])


@hookimpl
def get_manifest() -> Path:
    return Path(__file__).with_name("ids.toml")


@hookimpl
def get_solvers() -> list[object]:
    return [Conv()]

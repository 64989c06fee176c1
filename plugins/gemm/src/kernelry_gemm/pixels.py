"""Channels last: a matrix with a row for each pixel, times the packed weights."""

from kernelry.planning.costs import ceil_div, cpu_of, target_for
from kernelry.planning.geometry import Geometry
from kernelry.planning.panels import PanelConfig, panel_seconds, panel_solution
from kernelry.planning.solver import PanelSolver
from kernelry.problems import ConvProblem
from kernelry.solvers import Context, Kernel, Solution, Verdict, hookimpl, private, require


class Pointwise(PanelSolver):
    """With a 1x1 filter, x is that matrix already."""

    name = "gemm.pointwise"

    @hookimpl
    def is_applicable(self, problem: ConvProblem) -> Verdict:
        ones, none = (1,) * problem.rank, ((0, 0),) * problem.rank
        return require(problem, window=ones, stride=ones, padding=none)

    def seconds(self, problem: ConvProblem, context: Context, config: PanelConfig) -> float:
        return panel_seconds(problem, context, config, 1, 0)

    def solve(self, problem: ConvProblem, context: Context, config: PanelConfig) -> Solution:
        kernel = Kernel("kernelry_gemm.pixels_kernel:pointwise_kernel")
        return panel_solution(problem, context, config, kernel, {}, segments=1)


class Im2col(PanelSolver):
    """Copies the windows of a block of pixels into rows."""

    name = "gemm.im2col"

    @hookimpl
    def is_applicable(self) -> Verdict:
        return True

    def seconds(self, problem: ConvProblem, context: Context, config: PanelConfig) -> float:
        g = Geometry.of(problem)
        taps = _taps_per_copy(g)
        vectors = ceil_div(taps * g.channels, target_for(problem, context).lanes)
        copies = g.groups * g.taps // taps * (3 + 4 * vectors + 10 / g.y_size[2])
        return panel_seconds(problem, context, _bounded(g, context, config), 1, copies)

    def solve(self, problem: ConvProblem, context: Context, config: PanelConfig) -> Solution:
        g = Geometry.of(problem)
        config = _bounded(g, context, config)
        size = min(config.pixels, g.batch * g.y_pixels) * g.groups * g.depth
        arguments = {
            "windows": private("windows", size, problem.sum_dtype),
            "copied_taps": _taps_per_copy(g),
        }
        kernel = Kernel("kernelry_gemm.pixels_kernel:im2col_kernel")
        return panel_solution(problem, context, config, kernel, arguments, segments=1)


def _bounded(g: Geometry, context: Context, config: PanelConfig) -> PanelConfig:
    return config.within(cpu_of(context).l2_bytes // 2 // (4 * g.groups * g.depth))


def _taps_per_copy(g: Geometry) -> int:
    """A whole row of the window, if that is contiguous in x."""
    return g.window[2] if g.groups == g.dilation[2] == 1 else 1

"""The implicit product on a table of addresses."""

from kernelry.planning.geometry import Geometry, zeros
from kernelry.planning.panels import PanelConfig, panel_seconds, panel_solution
from kernelry.planning.products import share_inside
from kernelry.planning.solver import PanelSolver
from kernelry.problems import ConvProblem
from kernelry.solvers import Buffer, Context, Kernel, Solution, Verdict, hookimpl, private

_TILE_ROWS = 6  # about
_MOST_ADDRESSES = 3 << 16
_SPARE_ADDRESSES = 8  # They are written a vector at a time.


class Indirect(PanelSolver):
    """Reads x in place, through a table of each pixel's address for each tap. Any geometry."""

    name = "implicit_gemm.indirect"

    @hookimpl
    def is_applicable(self) -> Verdict:
        return True

    def seconds(self, problem: ConvProblem, context: Context, config: PanelConfig) -> float:
        g = Geometry.of(problem)
        config = config.within(_MOST_ADDRESSES // g.taps - _SPARE_ADDRESSES)
        table = g.taps * (0.4 + 8 / min(g.y_size[2], config.pixels))
        return panel_seconds(problem, context, config, g.taps, table, share_inside(g, _TILE_ROWS))

    def solve(self, problem: ConvProblem, context: Context, config: PanelConfig) -> Solution:
        g = Geometry.of(problem)
        config = config.within(_MOST_ADDRESSES // g.taps - _SPARE_ADDRESSES)
        pitch = min(config.pixels, g.batch * g.y_pixels) + _SPARE_ADDRESSES
        arguments = {
            "addresses": private("addresses", g.taps * pitch, "int64"),
            "pitch": pitch,
            "zeros": _padding(problem),
        }
        kernel = Kernel("kernelry_implicit_gemm.kernels:indirect_kernel", {"padded": g.taps > 1})
        return panel_solution(problem, context, config, kernel, arguments, segments=g.taps)


def _padding(problem: ConvProblem) -> Buffer:
    """A pixel of zeros, or room in which the kernel writes one of x_zero, a vector at a time."""
    if "x_zero" in problem.inputs:
        return private("padding", problem.x[1] + 16, problem.dtype)
    return zeros(problem.x[1], problem.dtype)

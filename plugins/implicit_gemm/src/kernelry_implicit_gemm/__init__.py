"""Convolution as a matrix product whose left side is never built."""

from pathlib import Path

from kernelry.planning.geometry import Geometry, zeros
from kernelry.planning.panels import PanelConfig, panel_seconds, panel_solution
from kernelry.planning.solver import PanelSolver
from kernelry.problems import ConvProblem
from kernelry.solvers import Context, Kernel, Solution, Verdict, hookimpl, private, require

_MOST_ADDRESSES = 3 << 16
_SPARE_ADDRESSES = 8  # They are written a vector at a time.


class Indirect(PanelSolver):
    """Reads x in place, through a table of each pixel's address for each tap. Any geometry."""

    name = "implicit_gemm.indirect"

    @hookimpl
    def is_applicable(self, problem: ConvProblem) -> Verdict:
        return require(problem, dtype="float32")

    def seconds(self, problem: ConvProblem, context: Context, config: PanelConfig) -> float:
        g = Geometry.of(problem)
        config = config.within(_MOST_ADDRESSES // g.taps - _SPARE_ADDRESSES)
        table = g.taps * (0.4 + 8 / min(g.y_size[2], config.pixels))
        return panel_seconds(problem, context, config, g.taps, table)

    def solve(self, problem: ConvProblem, context: Context, config: PanelConfig) -> Solution:
        g = Geometry.of(problem)
        config = config.within(_MOST_ADDRESSES // g.taps - _SPARE_ADDRESSES)
        pitch = min(config.pixels, g.batch * g.y_pixels) + _SPARE_ADDRESSES
        arguments = {
            "addresses": private("addresses", g.taps * pitch, "int64"),
            "pitch": pitch,
            "zeros": zeros(problem.x[1]),
        }
        kernel = Kernel("kernelry_implicit_gemm.kernels:indirect_kernel")
        return panel_solution(problem, context, config, kernel, arguments, segments=g.taps)


@hookimpl
def get_manifest() -> Path:
    return Path(__file__).with_name("ids.toml")


@hookimpl
def get_solvers() -> list[object]:
    return [Indirect()]

"""Convolution as a matrix product whose left side is never built."""

from pathlib import Path

import numpy as np

from kernelry.planning.geometry import Geometry, zeros
from kernelry.planning.panels import PanelConfig, panel_seconds, panel_solution
from kernelry.planning.solver import PanelSolver, needs_floats
from kernelry.problems import ConvProblem
from kernelry.solvers import Context, Kernel, Solution, Verdict, hookimpl, private
from kernelry_implicit_gemm.weights import IndirectBackwardWeights

_TILE_ROWS = 6  # about
_MOST_ADDRESSES = 3 << 16
_SPARE_ADDRESSES = 8  # They are written a vector at a time.


class Indirect(PanelSolver):
    """Reads x in place, through a table of each pixel's address for each tap. Any geometry."""

    name = "implicit_gemm.indirect"

    @hookimpl
    def is_applicable(self, problem: ConvProblem) -> Verdict:
        return needs_floats(problem)

    def seconds(self, problem: ConvProblem, context: Context, config: PanelConfig) -> float:
        g = Geometry.of(problem)
        config = config.within(_MOST_ADDRESSES // g.taps - _SPARE_ADDRESSES)
        table = g.taps * (0.4 + 8 / min(g.y_size[2], config.pixels))
        return panel_seconds(problem, context, config, g.taps, table, _share_inside(g))

    def solve(self, problem: ConvProblem, context: Context, config: PanelConfig) -> Solution:
        g = Geometry.of(problem)
        config = config.within(_MOST_ADDRESSES // g.taps - _SPARE_ADDRESSES)
        pitch = min(config.pixels, g.batch * g.y_pixels) + _SPARE_ADDRESSES
        arguments = {
            "addresses": private("addresses", g.taps * pitch, "int64"),
            "pitch": pitch,
            "zeros": zeros(problem.x[1], problem.dtype),
        }
        kernel = Kernel("kernelry_implicit_gemm.kernels:indirect_kernel", {"padded": g.taps > 1})
        return panel_solution(problem, context, config, kernel, arguments, segments=g.taps)


def _share_inside(g: Geometry) -> float:
    """Of the products, those that are not skipped since a whole tile of them is on padding."""
    share = 1.0
    for axis, slack in enumerate((0, 0, _TILE_ROWS)):
        starts = np.arange(g.window[axis]) * g.dilation[axis] - g.before[axis]
        # The outputs between those for which a tap reaches x's first element and passes its last.
        first, stop = (
            np.clip(-((starts - edge) // g.stride[axis]), 0, g.y_size[axis])
            for edge in (0, g.x_size[axis])
        )
        share *= min(1, (np.mean(stop - first) + slack + 0.3) / g.y_size[axis])
    return share


@hookimpl
def get_manifest() -> Path:
    return Path(__file__).with_name("ids.toml")


@hookimpl
def get_solvers() -> list[object]:
    return [Indirect(), IndirectBackwardWeights()]

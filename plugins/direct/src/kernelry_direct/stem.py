"""Channels last with few channels, as in a network's first layer."""

import numpy as np

from kernelry.planning.costs import ceil_div, target_for
from kernelry.planning.geometry import Geometry
from kernelry.planning.panels import PanelConfig, panel_seconds, panel_solution
from kernelry.planning.solver import PanelSolver, needs_floats
from kernelry.problems import ConvProblem
from kernelry.solvers import (
    Context,
    Kernel,
    Refusal,
    Solution,
    Verdict,
    hookimpl,
    private,
    require,
    table,
)
from kernelry_direct.bands import Bands

_MOST_CHANNELS = 32
_MOST_COPIED = 1 << 18  # values
_PIXELS_SCALE = 4  # With so few channels, a task can take more pixels than others do.


class Stem(PanelSolver):
    """Pads a band of x, after which a whole window is one loop over fixed offsets."""

    name = "direct.stem"

    @hookimpl
    def is_applicable(self, problem: ConvProblem) -> Verdict:
        g = Geometry.of(problem)
        if g.channels > _MOST_CHANNELS:
            return Refusal(f"needs at most {_MOST_CHANNELS} channels, got {g.channels}")
        if (values := _copied(g, Bands.contiguous(g, 1))) > _MOST_COPIED:
            return Refusal(f"needs a window that spans at most {_MOST_COPIED} values, got {values}")
        return needs_floats(problem) and require(problem, groups=1)

    def seconds(self, problem: ConvProblem, context: Context, config: PanelConfig) -> float:
        g, lanes = Geometry.of(problem), target_for(problem, context).lanes
        bands = _bands(g, config)
        lines = g.window[0] * g.span(1, bands.rows)
        copying = 4 * _copied(g, bands) / lanes + 12 * lines + 150
        return panel_seconds(problem, context, config, 1, copying / (bands.rows * bands.columns))

    def solve(self, problem: ConvProblem, context: Context, config: PanelConfig) -> Solution:
        g, lanes = Geometry.of(problem), target_for(problem, context).lanes
        bands = _bands(g, config)
        height, pitch = g.span(1, bands.rows), g.span(2, bands.columns) * g.channels
        pitch = ceil_div(pitch, lanes) * lanes
        row, column = np.ogrid[: bands.rows, : bands.columns]
        plane, line, tap, c = np.indices((*g.window, g.channels), sparse=True)
        lines = plane * height + line * g.dilation[1]
        arguments = {
            **bands.arguments(),
            "padded": private("padded", g.window[0] * height * pitch, problem.sum_dtype),
            "padded_size": (height, pitch),
            "pixel_offsets": table(row * g.stride[1] * pitch + column * g.stride[2] * g.channels),
            "offsets": table(lines * pitch + tap * g.dilation[2] * g.channels + c),
        }
        return panel_solution(
            problem,
            context,
            config,
            Kernel("kernelry_direct.stem_kernel:stem_kernel"),
            arguments,
            segments=1,
            blocks=g.batch * bands.count,
            block_pixels=bands.rows * bands.columns,
        )


def _copied(g: Geometry, bands: Bands) -> int:
    return g.window[0] * g.span(1, bands.rows) * g.span(2, bands.columns) * g.channels


def _bands(g: Geometry, config: PanelConfig) -> Bands:
    pixels = _PIXELS_SCALE * config.pixels
    while _copied(g, Bands.contiguous(g, pixels)) > _MOST_COPIED:
        pixels //= 2
    return Bands.contiguous(g, pixels)

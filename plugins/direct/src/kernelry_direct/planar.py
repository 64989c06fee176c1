"""Channels first with few channels, vectorised along rows: images, signals, depthwise layers."""

import itertools
from collections.abc import Iterator

import attrs
import numpy as np

from kernelry.planning import costs, layouts, tiles
from kernelry.planning.costs import ceil_div, even_block, target_for
from kernelry.planning.geometry import Geometry
from kernelry.planning.panels import depth_arguments
from kernelry.planning.solver import needs_floats
from kernelry.problems import ConvProblem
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
    table,
)
from kernelry_direct.bands import Bands

_MOST_CHANNELS = 64
_MOST_COPIED = 1 << 17  # values
_DEPTH_BLOCK = 1024
_TASK_PIXELS = 4096


@attrs.frozen
class PlanarConfig:
    pixels: int
    """Outputs in a band, at most."""


@attrs.frozen
class Padded:
    """A band's input, split by the strides into phases, in each of which the stride is 1.

    All rows have one pitch, so a tap is a fixed offset, and the band is computed as one long row.
    """

    bands: Bands
    phases: list[tuple[int, ...]]
    height: int
    pitch: int

    @classmethod
    def of(cls, g: Geometry, pixels: int) -> "Padded":
        bands = Bands.of(g, pixels)
        taps = [range(0, g.window[at] * g.dilation[at], g.dilation[at]) for at in (1, 2)]
        phases = [sorted({tap % step for tap in axis}) for axis, step in zip(taps, g.stride[1:])]
        below, beside = (axis[-1] // step for axis, step in zip(taps, g.stride[1:]))
        return cls(
            bands, list(itertools.product(*phases)), bands.rows + below, bands.columns + beside
        )

    def planes(self, g: Geometry) -> int:
        return g.channels * g.window[0] * len(self.phases)

    def values(self, g: Geometry) -> int:
        return self.planes(g) * self.height * self.pitch

    @property
    def length(self) -> int:
        """Of the one long row."""
        return (self.bands.rows - 1) * self.pitch + self.bands.columns

    def offsets(self, g: Geometry) -> np.ndarray:
        """Of each weight's input: [channel][plane][row][column] of the window."""
        window = np.empty(g.window[1:], np.int64)
        numbers = {phase: number for number, phase in enumerate(self.phases)}
        for i, j in np.ndindex(window.shape):
            row, row_phase = divmod(i * g.dilation[1], g.stride[1])
            column, column_phase = divmod(j * g.dilation[2], g.stride[2])
            window[i, j] = (
                numbers[row_phase, column_phase] * self.height + row
            ) * self.pitch + column
        starts = np.arange(g.channels * g.window[0]) * len(self.phases) * self.height * self.pitch
        return np.add.outer(starts, window).reshape(g.channels, *g.window)


class Planar:
    """Reads the weights as they are."""

    name = "direct.planar"
    primitive = "conv"
    extras = ("residual", "cropping")

    @hookimpl
    def is_applicable(self, problem: ConvProblem) -> Verdict:
        g = Geometry.of(problem)
        if not layouts.suits(problem, channels_last=False):
            return Refusal("needs channels first, got channels last")
        if g.channels > _MOST_CHANNELS:
            return Refusal(f"needs at most {_MOST_CHANNELS} channels in a group, got {g.channels}")
        if (values := g.depth) > _MOST_COPIED or (
            values := Padded.of(g, 1).values(g)
        ) > _MOST_COPIED:
            return Refusal(f"needs a window that spans at most {_MOST_COPIED} values, got {values}")
        return needs_floats(problem)

    @hookimpl
    def get_default_config(self) -> PlanarConfig:
        return PlanarConfig(2048)

    @hookimpl
    def get_search_space(self, problem: ConvProblem) -> Iterator[PlanarConfig]:
        pixels = Geometry.of(problem).y_pixels
        return (PlanarConfig(size) for size in (512, 1024, 4096, 16384) if size < 2 * pixels)

    @hookimpl
    def estimate_seconds(
        self, problem: ConvProblem, context: Context, config: PlanarConfig
    ) -> float:
        g, lanes = Geometry.of(problem), target_for(problem, context).lanes
        padded, (rows, vectors) = _padded(g, config), _tile(problem, context)
        row_tiles = ceil_div(g.filters, rows)
        height = max(g.filters / row_tiles, rows - 1)
        step = max(tiles.step_cycles(height, vectors), 1.3 * vectors)  # The loads are not aligned.
        tile = g.depth * step + height * vectors + 15
        product = row_tiles * ceil_div(padded.length, vectors * lanes) * tile
        copy = {1: 4, 2: 10}.get(g.stride[2], 3 * lanes)
        copy_in = padded.planes(g) * (
            padded.height * (copy * ceil_div(padded.pitch, lanes) + 3) + 30
        )
        copy_out = g.filters * padded.bands.rows * (3 * ceil_div(padded.bands.columns, lanes) + 1)
        bands = g.batch * g.groups * padded.bands.count
        memory = 1.2 * costs.passing_cycles(problem, context)  # The copies wait for it.
        return costs.seconds(bands * (product + copy_in + copy_out + 40) + memory)

    @hookimpl
    def get_solution(
        self, problem: ConvProblem, context: Context, config: PlanarConfig
    ) -> Solution:
        g, lanes = Geometry.of(problem), target_for(problem, context).lanes
        padded, (rows, vectors) = _padded(g, config), _tile(problem, context)
        offsets = padded.offsets(g)
        length = ceil_div(padded.length, vectors * lanes) * vectors * lanes
        sheets = g.batch * g.groups
        most = min(_TASK_PIXELS // (padded.length * g.filters), sheets // context.threads)
        per_task = even_block(sheets, most)
        arguments = {
            **g.arguments(problem),
            **padded.bands.arguments(),
            **depth_arguments(1, g.depth, _DEPTH_BLOCK),
            "w": operands(problem)["w"],
            "offsets": table(np.moveaxis(offsets, 0, -1) if problem.w_channels_last else offsets),
            "phases": table(padded.phases),
            "phase_count": len(padded.phases),
            "padded": private(
                "padded", padded.values(g) + (vectors + 1) * lanes, problem.sum_dtype
            ),
            "padded_size": (padded.height, padded.pitch),
            "sums": private("sums", rows * length + lanes, problem.sum_dtype),
            "length": length,
            "sheets_per_task": per_task,
        }
        options = {
            "rows": rows,
            "vectors": vectors,
            "stride": g.run_kind,
            "activation": problem.activation,
        }
        kernel = Kernel("kernelry_direct.band_kernels:planar_kernel", options, problem.sum_dtype)
        tasks = ceil_div(sheets, per_task) * padded.bands.count
        seconds = self.estimate_seconds(problem, context, config)
        return Solution([NativeStep(kernel, arguments, tasks, seconds)])


def _tile(problem: ConvProblem, context: Context) -> tuple[int, int]:
    """Filters and vectors. With few filters, more vectors keep the arithmetic units busy."""
    g, target = Geometry.of(problem), target_for(problem, context)
    vectors = max(target.registers // 8, ceil_div(8, g.filters))
    return min(g.filters, max(tiles.tile_rows(vectors, target), 1)), vectors


def _padded(g: Geometry, config: PlanarConfig) -> Padded:
    pixels = config.pixels
    while (padded := Padded.of(g, pixels)).values(g) > _MOST_COPIED:
        pixels //= 2
    return padded

"""The data gradient for few channels: the weights times panels of dy's pixels, then col2im.

dx is cut into cells of one stride each. Its sums lie in a plane for each channel and each place in
a cell, where a tap's products for neighbouring pixels of dy are neighbours too.
"""

import itertools
import math
from collections.abc import Iterator
from typing import Any, Self

import attrs
import numpy as np

from kernelry.planning import costs, products, tiles
from kernelry.planning.costs import ceil_div, even_block, target_for
from kernelry.planning.geometry import Geometry, weight_steps
from kernelry.problems import ConvBackwardData
from kernelry.runtime.target import Target
from kernelry.solvers import (
    Context,
    Kernel,
    NativeStep,
    Refusal,
    Solution,
    Verdict,
    hookimpl,
    private,
    table,
)

_MOST_SUMS = 1 << 16
_ROWS = 32, 8
_COLUMNS = 1024
_DEPTH = 128  # filters in a panel
_TASKS_PER_THREAD = 4


@attrs.frozen
class ScatterConfig:
    vectors: int
    """The pixels in a panel, in vectors."""

    rows: int
    """Of cells in a task, at most."""


@attrs.frozen
class _Boxes:
    """The tasks of one plane of dx. Pairs are for its rows and its columns, and count cells."""

    g: Geometry
    cells: tuple[int, ...]

    halo: tuple[int, ...]
    """How far a window reaches beyond its first cell."""

    box: tuple[int, ...] = (1, 1)

    @classmethod
    def of(cls, problem: ConvBackwardData) -> Self:
        g = Geometry.of(problem.forward)
        cells = (ceil_div(g.x_size[i] + g.before[i] % g.stride[i], g.stride[i]) for i in (1, 2))
        return cls(g, tuple(cells), tuple((g.span(i, 1) - 1) // g.stride[i] for i in (1, 2)))

    @property
    def planes(self) -> int:
        return self.g.stride[1] * self.g.stride[2] * self.g.channels

    @property
    def pitch(self) -> int:
        """Products that pass the end of a row land in the next one's halo."""
        return self.halo[1] + self.box[1]

    @property
    def plane_size(self) -> int:
        return (self.box[0] + 2 * self.halo[0]) * self.pitch + self.halo[1]

    @property
    def counts(self) -> tuple[int, ...]:
        return tuple(map(ceil_div, self.cells, self.box))

    @property
    def sheets(self) -> int:
        return self.g.batch * self.g.groups * self.g.x_size[0]

    @property
    def tasks(self) -> int:
        return self.sheets * math.prod(self.counts)

    def cut(self, most_rows: int, threads: int) -> Self:
        """The largest boxes that fit in cache and keep the threads busy."""
        room, (above, left) = _MOST_SUMS // self.planes, self.halo
        wanted = ceil_div(_TASKS_PER_THREAD * threads, self.sheets) if threads > 1 else 1
        shared = max(self.cells[1] * self.cells[0] // wanted, _COLUMNS // 4)
        widest = (room - left) // (2 * above + 1) - left
        columns = even_block(self.cells[1], min(widest, shared, max(_COLUMNS, 16 * left)))
        tallest = (room - left) // (columns + left) - 2 * above
        rows = even_block(self.cells[0], min(tallest, most_rows, shared // columns))
        return attrs.evolve(self, box=(rows, columns))


class Scatter:
    """Its vectors hold pixels, so they are full however few the channels are. Either layout."""

    name = "gemm.scatter"
    primitive = "conv_backward_data"
    extras = ("cropping",)

    @hookimpl
    def is_applicable(self, problem: ConvBackwardData) -> Verdict:
        boxes = _Boxes.of(problem)
        if (sums := boxes.planes * boxes.plane_size) > _MOST_SUMS // 16:
            return Refusal(f"needs at most {_MOST_SUMS // 16} sums around one pixel, got {sums}")
        return True

    @hookimpl
    def get_default_config(self, problem: ConvBackwardData, context: Context) -> ScatterConfig:
        return ScatterConfig(target_for(problem, context).registers // 8, _ROWS[0])

    @hookimpl
    def get_search_space(
        self, problem: ConvBackwardData, context: Context
    ) -> Iterator[ScatterConfig]:
        widths = tiles.tile_widths(target_for(problem, context))[-2:]
        return itertools.starmap(ScatterConfig, itertools.product(widths, _ROWS))

    @hookimpl
    def estimate_seconds(
        self, problem: ConvBackwardData, context: Context, config: ScatterConfig
    ) -> float:
        boxes, target = _Boxes.of(problem).cut(config.rows, 1), target_for(problem, context)
        last = products.channels_adjacent(problem.inputs["dy"])
        cycles = _cycles(boxes, config.vectors, last, target)
        return costs.streaming_seconds(problem, context, cycles)

    @hookimpl
    def get_solution(
        self, problem: ConvBackwardData, context: Context, config: ScatterConfig
    ) -> Solution:
        boxes = _Boxes.of(problem).cut(config.rows, context.threads)
        g, target, dtype = boxes.g, target_for(problem, context), problem.sum_dtype
        width, depth = config.vectors * target.lanes, even_block(g.filters, _DEPTH)
        plane_step = boxes.plane_size + target.lanes
        line = boxes.box[1] + target.lanes, g.stride[2] * g.channels
        arguments = {
            **products.data_gradient_arguments(problem, context, g),
            **{name: getattr(boxes, name) for name in ("halo", "box", "counts", "pitch")},
            **_row_arguments(problem, boxes, plane_step),
            "first_cell": tuple(g.before[i] // g.stride[i] for i in (1, 2)),
            "depth": depth,
            "plane_step": plane_step,
            "sums": private("sums", boxes.planes * plane_step + width, dtype),
            "panel": private("panel", (depth, width), dtype),
            "line": private("line", line, dtype),
        }
        tile = {"height": tiles.tile_rows(config.vectors, target), "vectors": config.vectors}
        kernel = Kernel("kernelry_gemm.scatter_kernel:scatter_kernel", tile, dtype)
        seconds = self.estimate_seconds(problem, context, config)
        return Solution([NativeStep(kernel, arguments, boxes.tasks, seconds)])


def _row_arguments(problem: ConvBackwardData, boxes: _Boxes, plane_step: int) -> dict[str, Any]:
    """For each row of the product, a tap and a channel: where it is in w, and in the sums.

    The last taps come first. A sum then gets dy's pixels in their order, wherever panels begin.
    """
    g, (channel_step, tap_step) = boxes.g, weight_steps(problem.forward)
    j, k, c = np.indices((*g.window[1:], g.channels))[:, ::-1, ::-1].reshape(3, -1)
    row, high = divmod(j * g.dilation[1], g.stride[1])
    column, wide = divmod(k * g.dilation[2], g.stride[2])
    plane = (high * g.stride[2] + wide) * g.channels + c
    return {
        "sources": table((j * g.window[2] + k) * tap_step + c * channel_step),
        "slice_step": g.window[1] * g.window[2] * tap_step,
        "places": table(plane * plane_step + row * boxes.pitch + column),
    }


def _cycles(boxes: _Boxes, vectors: int, last: bool, target: Target) -> float:
    g, lanes, (rows, columns) = boxes.g, target.lanes, boxes.box
    height, chunks = tiles.tile_rows(vectors, target), ceil_div(g.filters, _DEPTH)
    taps = g.window[1] * g.window[2] * g.channels
    product = chunks * products.panel_cycles(taps, g.filters / chunks, height, vectors, target)
    adding = chunks * taps * 8 / min(g.channels * g.stride[2], height)
    squares = (vectors + vectors * lanes / boxes.pitch) * ceil_div(g.filters, lanes)
    packing = squares * lanes * (3.5 if last else 1.5) + 60
    # In the halo above a box, only some taps count; as many fall away at its lower end.
    multiplied, packed = (
        ceil_div(min(rows + halo, g.y_size[1]) * boxes.pitch, vectors * lanes)
        for halo in (0, boxes.halo[0])
    )
    slices = g.window[0] * g.y_size[0] / g.x_size[0]
    interleaved = g.stride[2] * (g.channels if last else 1)
    square = 3 * lanes * ceil_div(interleaved, lanes) if interleaved > 2 else 0
    line = ceil_div(columns, lanes) * (square + 4 * interleaved) + 20
    writing = (rows * line / interleaved + boxes.plane_size / lanes) * boxes.planes
    each = slices * (multiplied * (product + adding) + packed * packing) + writing + 200
    return boxes.tasks * each

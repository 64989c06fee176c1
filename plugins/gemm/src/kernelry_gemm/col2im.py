"""The data gradient as dy times the weights, with each tap's product added where it belongs."""

import itertools
from collections.abc import Iterator

import attrs

from kernelry.planning import costs, layouts, products, tiles
from kernelry.planning.costs import ceil_div, even_block, target_for
from kernelry.planning.geometry import Geometry
from kernelry.planning.panels import share_work
from kernelry.problems import ConvBackwardData
from kernelry.runtime.target import Target
from kernelry.solvers import (
    Buffer,
    Context,
    Kernel,
    NativeStep,
    Solution,
    Verdict,
    hookimpl,
    operands,
    packed,
    private,
)

_PIXELS = 384, 192, 96
_DEPTHS = 512, 128
_MOST_SUM_BYTES = 256 << 10


@attrs.frozen
class Col2imConfig:
    vectors: int
    """The tile's width. Where several taps' channels fit in it, they are multiplied together."""

    pixels: int
    """Of dy in a task, about. Each task packs the weights anew."""

    depth: int
    """Filters summed in registers, at most."""


@attrs.frozen
class _Plan:
    problem: ConvBackwardData
    g: Geometry
    target: Target
    config: Col2imConfig

    @classmethod
    def of(cls, problem: ConvBackwardData, context: Context, config: Col2imConfig) -> "_Plan":
        g = products.flat_geometry(problem.forward)
        return cls(problem, g, target_for(problem, context), config)

    @property
    def width(self) -> int:
        return self.config.vectors * self.target.lanes

    @property
    def span(self) -> int:
        """The taps in a tile: neighbours in a row of the window, and so in dx."""
        most = self.width // self.g.channels if self.g.dilation[2] == 1 else 1
        return even_block(self.g.window[2], most)

    @property
    def pitch(self) -> int:
        """From one pixel's sums to the next one's, unless they are made in dx."""
        return self.g.channels if self.span > 1 else self.width

    @property
    def classes(self) -> int:
        """Pixels of dy that lie so many apart add to sums that do not overlap."""
        return 1 if self.span == 1 else ceil_div(self.width, self.g.stride[2] * self.g.channels)

    @property
    def in_place(self) -> bool:
        """Whether the sums are made in dx."""
        dx = self.problem.outputs["dx"]
        wide = dx.dtype == self.problem.sum_dtype
        return wide and self.span == 1 and products.channels_adjacent(dx)

    @property
    def tiled(self) -> bool:
        """Whether exactly one tap reaches each pixel of dx."""
        g = self.g
        return self.span == 1 and all(
            g.window[axis] == g.stride[axis] == g.span(axis, 1)
            and 0 <= g.before[axis] <= g.span(axis, g.y_size[axis]) - g.x_size[axis]
            for axis in range(3)
        )

    @property
    def panels(self) -> int:
        return ceil_div(self.g.channels, self.width)

    @property
    def block(self) -> int:
        """The pixels of dx in a task, at most."""
        g, itemsize = self.g, self.target.vector_bytes // self.target.lanes
        margins = 1 + (self.span - 1) / g.x_size[2]
        fitting = int(_MOST_SUM_BYTES / (itemsize * self.pitch * margins))
        most = self.config.pixels * min(g.stride[2] * g.stride[1], 16) * self.span
        return min(most, g.batch * g.x_pixels, most if self.in_place else fitting)

    def cycles(self) -> float:
        g, vectors, lanes = self.g, self.config.vectors, self.target.lanes
        pixels = g.batch * g.x_pixels
        segments = g.window[0] * g.window[1] * ceil_div(g.window[2], self.span)
        blocks, chunks = ceil_div(pixels, self.block), ceil_div(g.filters, self.config.depth)
        pairs = g.batch * g.y_pixels * products.share_inside(g) / blocks
        height = tiles.tile_rows(vectors, self.target)
        product = products.panel_cycles(pairs, g.filters / chunks, height, vectors, self.target)
        rows = pixels / blocks / g.x_size[2]
        listing = 60 + 0.5 * pairs + 12 * (1 + self.classes / g.stride[1]) * rows
        tap = chunks * (product + pairs * vectors) + 2 * vectors * g.filters + listing
        moving = 0 if self.tiled else self.pitch / lanes * 1.5
        if not self.in_place:
            last = products.channels_adjacent(self.problem.outputs["dx"])
            moving += 2 * self.pitch / lanes if last else 4 * ceil_div(self.pitch, lanes)
        return g.groups * self.panels * (blocks * (segments * tap + 100) + pixels * moving)


class Col2im:
    """Any problem. It multiplies no padding, and a task owns its part of dx, so none are shared."""

    name = "gemm.col2im"
    primitive = "conv_backward_data"
    extras = ("cropping",)

    @hookimpl
    def is_applicable(self) -> Verdict:
        return True

    @hookimpl
    def get_default_config(self, problem: ConvBackwardData, context: Context) -> Col2imConfig:
        # Where dy comes from afar, a block of it shares the cache with the next one.
        crowded = problem.inputs["dy"].nbytes > costs.NEAR_BYTES / 2 and problem.forward.w[0] > 128
        return Col2imConfig(_widths(problem, context)[0], _PIXELS[crowded], _DEPTHS[0])

    @hookimpl
    def get_search_space(
        self, problem: ConvBackwardData, context: Context
    ) -> Iterator[Col2imConfig]:
        g = Geometry.of(problem.forward)
        pixels = _PIXELS if g.batch * g.y_pixels > min(_PIXELS) else _PIXELS[:1]
        depths = _DEPTHS if g.filters > min(_DEPTHS) else _DEPTHS[:1]
        space = itertools.product(_widths(problem, context), pixels, depths)
        return itertools.starmap(Col2imConfig, space)

    @hookimpl
    def estimate_seconds(
        self, problem: ConvBackwardData, context: Context, config: Col2imConfig
    ) -> float:
        cycles = _Plan.of(problem, context, config).cycles()
        seconds = costs.streaming_seconds(problem, context, cycles)
        _, reordering = _weights_last(problem, context)
        return seconds + (0 if context.prepared else sum(step.seconds for step in reordering))

    @hookimpl
    def get_solution(
        self, problem: ConvBackwardData, context: Context, config: Col2imConfig
    ) -> Solution:
        plan = _Plan.of(problem, context, config)
        g, (w, reordering) = plan.g, _weights_last(problem, context)
        pixels, depth = g.batch * g.x_pixels, even_block(g.filters, config.depth)
        blocks, splits = share_work(pixels, plan.block, g.groups * plan.panels, context.threads)
        room = plan.block + (plan.span - 1) * (plan.block // g.x_size[2] + 3)
        sums = 0 if plan.in_place else room * plan.pitch + plan.width
        planned = "span", "classes", "pitch", "in_place", "tiled", "panels"
        arguments = {
            **products.data_gradient_arguments(problem, context, g),
            **{name: getattr(plan, name) for name in planned},
            "w": w,
            "pixels": pixels,
            "depth": depth,
            "blocks": blocks,
            "splits": splits,
            "panel": private("panel", (depth, plan.width), problem.sum_dtype),
            "sums": private("sums", sums, problem.sum_dtype),
            "sources": products.list_of("sources", room),
            "places": products.list_of("places", room),
        }
        tile = {"height": tiles.tile_rows(config.vectors, plan.target), "vectors": config.vectors}
        kernel = Kernel("kernelry_gemm.col2im_kernel:col2im_kernel", tile, problem.sum_dtype)
        step = NativeStep(kernel, arguments, blocks * splits, costs.seconds(plan.cycles()))
        return Solution([step], reordering)


def _widths(problem: ConvBackwardData, context: Context) -> list[int]:
    """The best first. With few channels, a row of the window fills the tile."""
    g, target = Geometry.of(problem.forward), target_for(problem, context)
    few = g.channels <= target.lanes and g.dilation[2] == 1
    return products.ranked_widths(g.channels * (g.window[2] if few else 1), target)


def _weights_last(problem: ConvBackwardData, context: Context) -> tuple[Buffer, list[NativeStep]]:
    """w with its channels last, and the steps that make it so."""
    w = operands(problem)["w"]
    if products.channels_adjacent(w.tensor):
        return w, []
    last = packed("w", w.tensor.shape, problem.dtype)
    steps = layouts.transposition(w, last, context, to_last=True).steps
    return last, [step for step in steps if isinstance(step, NativeStep)]

"""For channels first, or a few channels last: a vector holds neighbouring results of a row."""

import bisect
from collections.abc import Iterator

import attrs
import numpy as np

from kernelry.planning.costs import ceil_div
from kernelry.solvers import Buffer, Context, Refusal, Solution, Verdict, hookimpl, table
from kernelry_pooling.boxes import Boxes
from kernelry_pooling.sweep import HEIGHT, NAMES, PLANES, TOGETHER, WIDTH, AnyPooling, Sweep
from kernelry_pooling.taps import Excerpt, Taps


@attrs.frozen
class RowsConfig:
    vectors: int
    """Of sources, 1 or 2, for each vector of results."""


@attrs.frozen
class _Plan:
    sweep: Sweep
    lanes: int

    channels: int
    """Those that take turns along a row."""

    @classmethod
    def of(cls, problem: AnyPooling, context: Context) -> "_Plan":
        sweep, channels = Sweep.of(problem), 1
        if not sweep.has_stride(WIDTH, 1) and sweep.has_stride(PLANES, 1):
            sweep, channels = attrs.evolve(sweep, planes=1), sweep.planes
        return cls(sweep.with_images_as_planes(), sweep.lanes(context), channels)

    @property
    def width(self) -> Taps:
        return self.sweep.axes[-1]

    def pixels(self, config: RowsConfig) -> int:
        """The results of a piece: as many as have their sources in so many vectors."""
        counts = range(1, min(self.lanes // self.channels, self.width.results) + 1)
        room = config.vectors * self.lanes // self.channels
        return bisect.bisect(counts, room, key=self.width.reach)

    def configs(self) -> list[RowsConfig]:
        return [config for config in map(RowsConfig, (1, 2)) if self.pixels(config)]

    def cycles(self, config: RowsConfig) -> float:
        sweep, tap = self.sweep, self.sweep.tap_cycles(1)
        rows, columns = sweep.source_rows, self.width.most
        if sweep.job == "route":
            each = rows * (2 * config.vectors + tap / 2 * columns) + 5
        else:
            each = (rows * config.vectors + 1.2 * columns) * tap + 2
        bundles = sum(divmod(sweep.planes, TOGETHER))
        piece = sweep.planes * each + bundles * (10 + rows + columns)
        return sweep.images * sweep.rows * ceil_div(self.width.results, self.pixels(config)) * piece

    def tables(self, excerpt: Excerpt, pixels: int) -> dict[str, Buffer]:
        """For each piece, its first element of sources and the most taps of a lane. For each lane,
        where its first tap is in the vectors, its taps, the column that indices start from (that
        tap's, or for a gradient its own) and its divisor."""
        pixel, channel = np.divmod(np.arange(self.lanes), self.channels)
        width, length = excerpt.taps, len(excerpt.results)
        own = np.arange(0, length, pixels)[:, None] + np.minimum(pixel, pixels - 1)
        results = excerpt.results[np.minimum(own, length - 1)]
        first, count = width.spans(results)
        start = first.min(axis=1, where=count > 0, initial=width.sources - 1)
        places = (first - start[:, None]) * self.channels + channel
        columns = own if self.sweep.job == "route" else first
        lanes = np.stack([places, count, columns, width.divisors(results)], axis=1)
        tables = {
            "pieces": table(np.stack([start * self.channels, count.max(axis=1)], axis=1)),
            "lanes": table(lanes, self.sweep.dtype.replace("float", "int")),
        }
        if self.sweep.job == "spread":
            weights = np.pad(width.weights().repeat(self.channels), (0, 2 * self.lanes))
            tables["line_weights"] = table(weights, self.sweep.dtype)
        return tables


@attrs.frozen
class Rows:
    name: str
    primitive: str
    extras = ("strides",)

    @hookimpl
    def is_applicable(self, problem: AnyPooling, context: Context) -> Verdict:
        plan = _Plan.of(problem, context)
        sweep, stretch = plan.sweep, plan.width.reach(1) * plan.channels
        backwards = any(tensor.span.start for tensor in problem.inputs.values())
        if not sweep.has_stride(WIDTH, plan.channels) or backwards:
            found = {name: tensor.strides for name, tensor in problem.operands.items()}
            return Refusal(f"needs rows without gaps, and no negative stride to read, got {found}")
        if not plan.configs():
            return Refusal(
                f"needs at most {plan.lanes} channels, and a window's row within {2 * plan.lanes} "
                f"elements, got {plan.channels} and {stretch}"
            )
        return True

    @hookimpl
    def get_search_space(self, problem: AnyPooling, context: Context) -> Iterator[RowsConfig]:
        return iter(_Plan.of(problem, context).configs())

    @hookimpl
    def get_default_config(self, problem: AnyPooling, context: Context) -> RowsConfig:
        plan = _Plan.of(problem, context)
        return min(plan.configs(), key=plan.cycles)

    @hookimpl
    def estimate_seconds(self, problem: AnyPooling, context: Context, config: RowsConfig) -> float:
        plan = _Plan.of(problem, context)
        return plan.sweep.seconds(context, plan.cycles(config))

    @hookimpl
    def get_solution(self, problem: AnyPooling, context: Context, config: RowsConfig) -> Solution:
        plan, seconds = _Plan.of(problem, context), self.estimate_seconds(problem, context, config)
        sweep, width, pixels = plan.sweep, plan.width, plan.pixels(config)
        boxes = Boxes.of(sweep, seconds, pixels=pixels)
        length = width.results * plan.channels
        written = [sweep.strides[NAMES[name]] for name in problem.outputs]
        adjoining = all(strides[HEIGHT] == length for strides in written)
        joined = adjoining and boxes.blocks[WIDTH] == width.results
        return boxes.solution(
            "rows",
            attrs.asdict(config),
            **(plan.tables(boxes.width, pixels) if boxes.width else {}),
            pixels=pixels,
            channels=plan.channels,
            row_length=width.sources * plan.channels,
            **{f"{NAMES[name]}_length": t.span.stop for name, t in problem.inputs.items()},
            joined_length=length * joined,
        )

"""For channels last: a vector holds channels of one pixel."""

from collections.abc import Iterator

import attrs

from kernelry.planning.costs import ceil_div
from kernelry.solvers import Context, Refusal, Solution, Verdict, hookimpl, private
from kernelry_pooling.boxes import Boxes
from kernelry_pooling.sweep import DEPTH, HEIGHT, IMAGES, PLANES, TOGETHER, WIDTH, AnyPooling, Sweep

_OUTER = HEIGHT, DEPTH, IMAGES


@attrs.frozen
class ChannelsConfig:
    separable: bool
    """Whether the rows of all windows are folded once, before their columns."""


@attrs.frozen
class Channels:
    name: str
    primitive: str
    extras = ("strides",)

    @hookimpl
    def is_applicable(self, problem: AnyPooling) -> Verdict:
        if Sweep.of(problem).has_stride(PLANES, 1):
            return True
        found = {name: tensor.strides[1] for name, tensor in problem.operands.items()}
        return Refusal(f"needs a stride of 1 between channels, got {found}")

    @hookimpl
    def get_search_space(self, problem: AnyPooling) -> Iterator[ChannelsConfig]:
        return _configs(Sweep.of(problem))

    @hookimpl
    def get_default_config(self, problem: AnyPooling, context: Context) -> ChannelsConfig:
        sweep = Sweep.of(problem)
        return min(_configs(sweep), key=lambda config: _cycles(sweep, context, config))

    @hookimpl
    def estimate_seconds(
        self, problem: AnyPooling, context: Context, config: ChannelsConfig
    ) -> float:
        sweep = Sweep.of(problem)
        return sweep.seconds(context, _cycles(sweep, context, config))

    @hookimpl
    def get_solution(
        self, problem: AnyPooling, context: Context, config: ChannelsConfig
    ) -> Solution:
        sweep, seconds = Sweep.of(problem), self.estimate_seconds(problem, context, config)
        lanes, width, options = sweep.lanes(context), sweep.axes[-1], attrs.asdict(config)
        if not config.separable:
            boxes = Boxes.of(sweep, seconds, (PLANES, WIDTH, *_OUTER), TOGETHER * lanes)
            return boxes.solution("channels", options)
        # Neighbouring tasks fold some columns twice, so each takes many.
        boxes = Boxes.of(sweep, seconds, (WIDTH, PLANES, *_OUTER), TOGETHER * lanes, 4 * width.most)
        pitch = ceil_div(boxes.blocks[PLANES], lanes) * lanes
        line = private("line", width.reach(boxes.blocks[WIDTH]) * pitch, sweep.dtype)
        return boxes.solution("channels", options, line=line, line_pitch=pitch)


def _configs(sweep: Sweep) -> Iterator[ChannelsConfig]:
    yield ChannelsConfig(separable=False)
    width = sweep.axes[-1]
    overlaps = width.typical * width.results > width.sources and sweep.source_rows > 1
    if "indices" not in sweep.strides and overlaps and width.step == 1 == width.axis.dilation:
        yield ChannelsConfig(separable=True)


def _cycles(sweep: Sweep, context: Context, config: ChannelsConfig) -> float:
    width, rows = sweep.axes[-1], sweep.source_rows
    whole, rest = divmod(sweep.planes, sweep.lanes(context))
    vectors, bundles = (
        whole + (rest > 0),
        whole // TOGETHER + ceil_div(whole % TOGETHER + (rest > 0), 2),
    )

    def pixel(rows: float, columns: float) -> float:
        tap = bundles * max(sweep.tap_cycles(vectors / bundles, rows * columns), 2)
        return rows * columns * tap + bundles * (10 + 2 * rows) + 1.5 * vectors

    row = width.results * pixel(rows, width.typical)
    if config.separable:
        row = width.sources * pixel(1, rows) + width.results * pixel(1, width.typical)
    return sweep.images * sweep.rows * row

"""For wide windows: a vector holds taps of one window's row. It takes any strides."""

import attrs

from kernelry.solvers import Context, Solution, Verdict, hookimpl
from kernelry_pooling.sweep import (
    DEPTH,
    HEIGHT,
    IMAGES,
    PLANES,
    TAP_CYCLES,
    WIDTH,
    AnyPooling,
    Sweep,
    needs_no_scatter,
)


@attrs.frozen
class Windows:
    name: str
    primitive: str
    extras = ("strides",)

    @hookimpl
    def is_applicable(self, problem: AnyPooling) -> Verdict:
        return needs_no_scatter(Sweep.of(problem))

    @hookimpl
    def estimate_seconds(self, problem: AnyPooling, context: Context) -> float:
        sweep = Sweep.of(problem)
        width, tap = sweep.axes[-1], TAP_CYCLES[sweep.job]
        row = (width.typical / sweep.lanes(context) + 1) * (tap + 0.3)
        if not _is_adjacent(sweep):
            row += 1.5 * width.typical + 20
        window = sweep.source_rows * row + 4 + 10 * tap
        results = sweep.images * sweep.planes * sweep.rows * width.results
        return sweep.seconds(context, results * window)

    @hookimpl
    def get_solution(self, problem: AnyPooling, context: Context) -> Solution:
        sweep = Sweep.of(problem).with_images_as_planes()
        seconds = self.estimate_seconds(problem, context)
        blocks = sweep.blocks(seconds, {PLANES: 4}, (WIDTH, HEIGHT, DEPTH, PLANES, IMAGES))
        return sweep.solution("windows", {"adjacent": _is_adjacent(sweep)}, blocks, seconds)


def _is_adjacent(sweep: Sweep) -> bool:
    width = sweep.axes[-1]
    return width.most == 1 or width.step == 1 == sweep.strides["source"][WIDTH]

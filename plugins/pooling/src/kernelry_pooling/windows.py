"""For wide windows: a vector holds taps of one window's row. It takes any strides."""

import attrs

from kernelry.problems import PoolBackward
from kernelry.solvers import Context, Solution, Verdict, hookimpl, require
from kernelry_pooling.boxes import Boxes
from kernelry_pooling.sweep import TOGETHER, WIDTH, AnyPooling, Sweep


@attrs.frozen
class Windows:
    name: str
    primitive: str
    extras = ("strides",)

    @hookimpl
    def is_applicable(self, problem: AnyPooling) -> Verdict:
        return require(problem, kind="avg") if isinstance(problem, PoolBackward) else True

    @hookimpl
    def estimate_seconds(self, problem: AnyPooling, context: Context) -> float:
        sweep = Sweep.of(problem).with_images_as_planes()
        width, together = sweep.axes[-1], TOGETHER if sweep.planes >= TOGETHER else 1
        vectors = sweep.source_rows * (width.typical // sweep.lanes(context) + 1.5)
        window = vectors * (sweep.tap_cycles(together, vectors) + 2) / together
        window += 8 + 16 * sweep.tap_cycles(1)  # to merge the lanes
        if not _is_adjacent(sweep):
            window += sweep.source_rows * (1.5 * width.typical + 20)
        results = sweep.images * sweep.planes * sweep.rows * width.results
        return sweep.seconds(context, results * window)

    @hookimpl
    def get_solution(self, problem: AnyPooling, context: Context) -> Solution:
        sweep = Sweep.of(problem).with_images_as_planes()
        seconds = self.estimate_seconds(problem, context)
        return Boxes.of(sweep, seconds).solution("windows", {"adjacent": _is_adjacent(sweep)})


def _is_adjacent(sweep: Sweep) -> bool:
    width = sweep.axes[-1]
    return width.most == 1 or width.step == 1 == sweep.strides["source"][WIDTH]

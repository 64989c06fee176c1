"""Cuts a sweep into tasks, each a box of results. `kernels.tasks` is the other half."""

import functools
import math
from collections.abc import Mapping, Sequence
from typing import Any, Self

import attrs
import numpy as np

from kernelry.planning.costs import CYCLE, ceil_div, even_block
from kernelry.solvers import Kernel, NativeStep, Solution, operands, table
from kernelry_pooling.sweep import DEPTH, HEIGHT, IMAGES, NAMES, PLANES, TOGETHER, WIDTH, Sweep
from kernelry_pooling.taps import Excerpt

_MOST_COLUMNS = 2048  # in a task, since a table spells out a few tasks' worth
_TASKS = 256
_LEAST_CYCLES, _MOST_CYCLES = 10_000, 60_000


@attrs.frozen
class Boxes:
    sweep: Sweep
    seconds: float

    blocks: tuple[int, ...]
    """A task's share of each of the five axes."""

    @classmethod
    def of(
        cls,
        sweep: Sweep,
        seconds: float,
        order: Sequence[int] = (WIDTH, HEIGHT, DEPTH, PLANES, IMAGES),
        planes: int = TOGETHER,
        pixels: int = 1,
    ) -> Self:
        """Boxes grow along the axes in this order, by so many planes and pixels of a row."""
        counts, width, units = sweep.sizes("result"), sweep.axes[-1], [1] * 5
        # Whole periods make for the smallest tables, unless they are long.
        recurs = width.results > max(_MOST_COLUMNS, 16 * width.period, width.period**2 / 512)
        units[PLANES], units[WIDTH] = planes, math.lcm(pixels, width.period if recurs else 1)
        cycles = seconds / CYCLE
        budget = math.prod(counts) * min(max(cycles / _TASKS, _LEAST_CYCLES), _MOST_CYCLES) / cycles
        blocks = list(map(min, units, counts))
        for axis in order:
            most, unit = int(budget * blocks[axis] / math.prod(blocks)), units[axis]
            most = min(most, _MOST_COLUMNS) if axis == WIDTH else most
            block = even_block(ceil_div(counts[axis], unit), most // unit) * unit
            blocks[axis] = min(block, counts[axis])
        return cls(sweep, seconds, tuple(blocks))

    @functools.cached_property
    def width(self) -> Excerpt:
        return self.sweep.axes[-1].excerpt(self.blocks[WIDTH])

    def solution(self, kernel: str, options: Mapping[str, Any], **more: Any) -> Solution:
        """`more` are the kernel's own arguments."""
        sweep, counts = self.sweep, self.sweep.sizes("result")
        splits = tuple(map(ceil_div, counts, self.blocks))
        arguments = {
            **{NAMES[name]: buffer for name, buffer in operands(sweep.problem).items()},
            **{f"{name}_strides": strides for name, strides in sweep.strides.items()},
            "counts": counts,
            "blocks": self.blocks,
            "splits": splits,
            "shifts": table(self.width.shifts),
            "steps": tuple(taps.step for taps in sweep.axes),
            "plane": tuple(taps.axis.size for taps in sweep.axes),
            **more,
        }
        axes = [(taps, np.arange(taps.results)) for taps in sweep.axes[:2]]
        axes.append((self.width.taps, self.width.results))
        for name, (taps, results) in zip(("depth", "height", "width"), axes):
            spans = np.stack([*taps.spans(results), taps.divisors(results)], axis=1)
            arguments[f"{name}_spans"] = table(spans)
            if sweep.job == "spread":
                arguments[f"{name}_weights"] = table(taps.weights(), sweep.dtype)
        options = {"job": sweep.job, "deep": sweep.is_deep, **options}
        code = Kernel(f"kernelry_pooling.kernels.{kernel}:{kernel}_kernel", options, sweep.dtype)
        return Solution([NativeStep(code, arguments, math.prod(splits), self.seconds)])

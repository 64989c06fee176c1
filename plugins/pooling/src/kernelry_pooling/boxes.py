"""Cuts a sweep into tasks, each a box of results. `kernels.tasks` is the other half."""

import functools
import math
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, Self

import attrs
import numpy as np

from kernelry.planning.costs import CYCLE, ceil_div, even_block
from kernelry.solvers import Kernel, NativeStep, Solution, operands, table
from kernelry_pooling.sweep import DEPTH, HEIGHT, IMAGES, NAMES, PLANES, TOGETHER, WIDTH, Sweep
from kernelry_pooling.taps import Excerpt, Taps

_MOST_COLUMNS = 2048  # in a task, since a table spells out a few tasks' worth
_FEW_ENTRIES = 16_384  # A table may always have so many.
_ELEMENTS_PER_ENTRY = 1024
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
        counts, units = sweep.sizes("result"), [1, planes, *map(_unit, sweep.axes)]
        units[WIDTH] = math.lcm(pixels, units[WIDTH])
        cycles = seconds / CYCLE
        budget = math.prod(counts) * min(max(cycles / _TASKS, _LEAST_CYCLES), _MOST_CYCLES) / cycles
        blocks = list(map(min, units, counts))
        for axis in order:
            most, unit = int(budget * blocks[axis] / math.prod(blocks)), units[axis]
            most = min(most, _MOST_COLUMNS) if axis == WIDTH else most
            block = even_block(ceil_div(counts[axis], unit), most // unit) * unit
            blocks[axis] = min(block, counts[axis])
        return cls(sweep, seconds, tuple(blocks))

    @property
    def _most_entries(self) -> int:
        """Of a table. Beyond that, the kernel works them out."""
        elements = max(math.prod(self.sweep.sizes(name)) for name in ("source", "result"))
        return max(elements // _ELEMENTS_PER_ENTRY, _FEW_ENTRIES)

    @functools.cached_property
    def width(self) -> Excerpt | None:
        return self.sweep.axes[-1].excerpt(self.blocks[WIDTH], self._most_entries)

    def _axis_arguments(self) -> Iterator[tuple[str, Any]]:
        sweep = self.sweep
        most, outer = self._most_entries, zip(sweep.axes, self.blocks[DEPTH:WIDTH])
        excerpts = [taps.whole(most) or taps.excerpt(block, most) for taps, block in outer]
        excerpts.append(self.width)
        for name, taps, excerpt in zip(("depth", "height", "width"), sweep.axes, excerpts):
            if not excerpt:
                yield f"{name}_{'sliding' if taps.axis.window else 'adaptive'}", taps.formula
                continue
            listed, results = excerpt.taps, excerpt.results
            spans = np.stack([*listed.spans(results), listed.divisors(results)], axis=1)
            yield f"{name}_spans", table(spans)
            if sweep.job == "spread":
                yield f"{name}_weights", table(listed.weights(), sweep.dtype)
            if excerpt.shifts is not None:
                yield f"{name}_shifts", table(excerpt.shifts)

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
            "steps": tuple(taps.step for taps in sweep.axes),
            "plane": tuple(taps.axis.size for taps in sweep.axes),
            **dict(self._axis_arguments()),
            **more,
        }
        options = {"job": sweep.job, "deep": sweep.is_deep, **options}
        code = Kernel(f"kernelry_pooling.kernels.{kernel}:{kernel}_kernel", options, sweep.dtype)
        return Solution([NativeStep(code, arguments, math.prod(splits), self.seconds)])


def _unit(taps: Taps) -> int:
    """Blocks of whole periods make for the smallest tables, unless the periods are long."""
    recurs = taps.results > max(_MOST_COLUMNS, 16 * taps.period, taps.period**2 / 512)
    return taps.period if recurs else 1

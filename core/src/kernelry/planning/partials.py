"""Splits a weight gradient's sum over the pixels into parts, and adds those up.

The parts let threads share a small dw, and keep each running sum short and so accurate.
"""

import math
from typing import Any, Self

import attrs
import numpy as np

from kernelry.planning import costs
from kernelry.planning.costs import ENOUGH_TASKS, ceil_div
from kernelry.problems import ConvBackwardWeights
from kernelry.problems.tensor import numpy_dtype
from kernelry.solvers import Context, Kernel, NativeStep, operands, shared, table

MOST_PARTS = 1024

_FEWEST_PIXELS = 512  # in a part: storing and adding it then costs a per cent of its products
_MOST_PIXELS = 1 << 14  # in a part: two levels of float32 sums then keep their accuracy
_LINE = 16
_TASK_VALUES = 1 << 14  # that one task of the final step reads, about


@attrs.frozen
class Panels:
    """The order of `packing.pack_weights`: [group][panel][tap][channel][filters side by side]."""

    groups: int
    width: int
    pitch: int


@attrs.frozen
class Partials:
    """`count` parts of `size` sums. A solver's step writes them; `steps` then make dw of them."""

    problem: ConvBackwardWeights
    count: int
    size: int

    panels: Panels | None
    """The order within a part; None is dw's own."""

    in_place: bool
    """Whether the only part is dw itself."""

    @classmethod
    def of(
        cls,
        problem: ConvBackwardWeights,
        *,
        tasks: int = 1,
        most: int = MOST_PARTS,
        panels: Panels | None = None,
        stored_once: bool = False,
    ) -> Self:
        """For a solver that could make so many `tasks` of each part, and `most` parts of the sum.

        Neither may depend on the thread count. If sums are `stored_once`, when they are complete,
        then dw can take them in a half type too.
        """
        forward = problem.forward
        size, pixels = math.prod(forward.w), math.prod(forward.y) // forward.w[0]
        if panels:
            columns = panels.groups * ceil_div(forward.w[0] // panels.groups, panels.width)
            size = columns * panels.pitch * math.prod(forward.w[1:])
        fitting = problem.partial_bytes // (_step(size) * numpy_dtype(forward.sum_dtype).itemsize)
        wanted = max(ceil_div(ENOUGH_TASKS, tasks), ceil_div(pixels, _MOST_PIXELS))
        limit = max(1, min(2 * wanted - 1, pixels // _FEWEST_PIXELS, fitting, MOST_PARTS))
        count = min(1 << limit.bit_length() - 1, most)  # A power of two suits most thread counts.
        fits_dw = not panels and (stored_once or forward.dtype == forward.sum_dtype)
        return cls(problem, count, size, panels, count == 1 and fits_dw)

    @property
    def arguments(self) -> dict[str, Any]:
        """Part p of `parts` starts at `partials + p * part_step`, with any content."""
        step = _step(self.size)
        parts = shared("partials", self.count * step, self.problem.forward.sum_dtype)
        buffer = operands(self.problem)["dw"] if self.in_place else parts
        return {"partials": buffer, "parts": self.count, "part_step": step}

    def seconds(self, context: Context) -> float:
        """What it costs to write the parts and to run `steps`."""
        if self.in_place:
            return 0.0
        forward = self.problem.forward
        vectors = self.size / costs.target_for(forward, context).lanes
        nbytes = (self.count + 1) * self.size * numpy_dtype(forward.sum_dtype).itemsize
        compute = vectors * (2 * self.count + (6 if self.panels else 2)) + 500
        passes = 3 if self.panels else 1.5  # Transposing reads and writes short pieces.
        return costs.seconds(compute, costs.memory_cycles(passes * nbytes, nbytes, context))

    def steps(self, context: Context) -> list[NativeStep]:
        if self.in_place:
            return []
        forward = self.problem.forward
        arguments = {**self.arguments, "dw": operands(self.problem)["dw"]}
        row = self.panels.pitch if self.panels else 1
        block = 4 * _LINE * ceil_div(_TASK_VALUES, 4 * _LINE * self.count * row)
        if self.panels:
            filters, depth = forward.w[0] // self.panels.groups, math.prod(forward.w[1:])
            panels, blocks = ceil_div(filters, self.panels.width), ceil_div(depth, block)
            places = np.arange(depth).reshape(-1, forward.w[1])
            arguments |= attrs.asdict(self.panels) | {
                "places": table(places if forward.w_channels_last else places.T),
                "filters": filters,
                "depth": depth,
                "panels": panels,
                "blocks": blocks,
            }
            name, tasks = "add_panels", self.panels.groups * panels * blocks
        else:
            arguments["size"] = self.size
            name, tasks = "add_parts", ceil_div(self.size, block)
        kernel = Kernel(f"kernelry.simd.partials:{name}_kernel", {}, forward.sum_dtype)
        return [NativeStep(kernel, arguments | {"block": block}, tasks, self.seconds(context))]


def _step(size: int) -> int:
    """An odd number of cache lines, so that the parts do not compete for the same cache sets."""
    return (ceil_div(size, _LINE) | 1) * _LINE

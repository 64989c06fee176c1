"""What the plans of all directions have in common."""

import abc
import functools
import math
from typing import Any, ClassVar

import attrs

from kernelry.planning import costs
from kernelry.planning.costs import ceil_div
from kernelry.planning.geometry import Geometry
from kernelry.planning.products import forecast_arguments
from kernelry.problems import ConvProblem
from kernelry.solvers import Context, Kernel, NativeStep, Solution, counters, private
from kernelry_fft.radices import product_tile
from kernelry_fft.tiling import Axis, Tiling
from kernelry_fft.transform import Transform

WORKSPACE_BYTES = 1500 << 10
"""For each thread's slots. The rest of 2 MiB is for partial sums and the fallback."""

UNFIT, UNFIT_X = counters("unfit"), counters("unfit_x")

_BUNCH_BYTES = 24 << 10  # of small planes that are found together, and still stay in L1
_MOST_TASKS = 512


@attrs.frozen
class Blocks:
    """The most of each that a task holds at a time."""

    groups: int
    channels: int
    filters: int
    tiles: int


@attrs.frozen
class Plan(abc.ABC):
    """Cycles are those of one core, for one tile of one plane unless they say otherwise."""

    fewest_slots: ClassVar[int]

    problem: Any
    forward: ConvProblem
    context: Context
    transform: Transform

    @property
    @abc.abstractmethod
    def seconds(self) -> float: ...

    @property
    @abc.abstractmethod
    def most_tasks(self) -> int: ...

    @abc.abstractmethod
    def solution(self) -> Solution: ...

    @property
    def packed_bytes(self) -> int:
        return 0

    @functools.cached_property
    def g(self) -> Geometry:
        return Geometry.of(self.forward)

    @functools.cached_property
    def tiling(self) -> Tiling:
        return Tiling.of(self.g, self.transform.size)

    @property
    def room(self) -> int:
        """The slots that a task may have, beside the spare one."""
        return WORKSPACE_BYTES // self.transform.slot_bytes - 1

    def bunch(self, slots: int) -> int:
        """How many whole groups a task should take together, if each needs so many slots."""
        g, transform = self.g, self.transform
        wanted = _BUNCH_BYTES // (slots * transform.slot_bytes)
        if self.forward.channels_last:
            wanted = ceil_div(transform.target.lanes, min(g.channels, g.filters))
        return max(1, min(wanted, g.groups, self.room // slots))

    def _beyond_l2(self, slots: int) -> float:
        """The share of so many slots that has left L2 when it is needed again."""
        nbytes = (slots + 1) * self.transform.slot_bytes
        return min(max(nbytes / costs.cpu_of(self.context).l2_bytes - 0.6, 0), 1)

    def transform_cycles(self, slots: int) -> float:
        """If a task works on so many slots."""
        t, l1_bytes = self.transform, costs.cpu_of(self.context).l1_bytes
        beyond_l1 = min(max(math.log2(2 * t.slot_bytes / l1_bytes), 0), 2)
        return t.cycles + t.frequencies * (1.8 * beyond_l1 + 10 * self._beyond_l2(slots))

    def copy_cycles(self, name: str, planes: int) -> float:
        """To or from "x", "y" or "w", for so many planes together."""
        g, t, lanes = self.g, self.transform, self.transform.target.lanes
        cuts = self.tiling.piece_cuts if name == "w" else self.tiling.tile_cuts
        box, step = [cut.length for cut in cuts], cuts[2].step
        if name == "x":
            box, step = list(map(min, t.size, g.x_size)), Axis.all_of(g)[2].step
        last = self.forward.w_channels_last if name == "w" else self.forward.channels_last
        if last and getattr(self.forward, name)[1] > 1:
            per_row, per_vector = 0, 2 + 4 * lanes * ceil_div(planes, lanes) / planes
        else:
            per_row, per_vector = 6, 1.6 if step == 1 else 4 * lanes
        rows = box[0] * box[1] * (per_row + ceil_div(box[2], lanes) * per_vector)
        return rows + t.spatial + 70 + 40 / planes

    def product_cycles(self, rows: float, columns: float, depth: float, slots: int) -> float:
        """For all of a product of matrices of spectra."""
        height, width = product_tile(self.transform.target) if min(rows, columns) > 1 else (1, 1)
        cells = math.ceil(rows / height) * height * math.ceil(columns / width) * width
        each = depth * (2.8 if width > 1 else 4.5) + 2 + 5 * self._beyond_l2(slots)
        return self.transform.frequencies * cells * each

    @property
    def passing_cycles(self) -> float:
        """For all images. They are read in patches, which costs more than one pass."""
        scattered = self.forward.channels_last and self.g.groups > self.transform.target.lanes
        return (2.8 if scattered else 1.7) * costs.passing_cycles(self.problem, self.context)

    def step(
        self, kernel: Kernel, arguments: dict[str, Any], slots: int, items: int, seconds: float
    ) -> NativeStep:
        """One slot is added, for the tile that is next to be transformed."""
        tasks, dtype = min(items, _MOST_TASKS), self.forward.sum_dtype
        arguments = arguments | {
            **self.transform.arguments(),
            **self.tiling.filter_arguments(self.forward.w_channels_last),
            "slots": private("slots", (slots + 1) * self.transform.slot, dtype),
            "items": items,
            "tasks": tasks,
        }
        return NativeStep(attrs.evolve(kernel, dtype=dtype), arguments, tasks, seconds)

    def image_arguments(self, blocks: Blocks) -> dict[str, Any]:
        """For a kernel that passes over the images, unless a survey has objected."""
        return {
            **forecast_arguments(self.problem, self.context),
            **self.tiling.image_arguments(self.forward.channels_last),
            "group_block": blocks.groups,
            "channel_block": blocks.channels,
            "filter_block": blocks.filters,
            "filter_blocks": ceil_div(self.g.filters, blocks.filters),
            "unfit_x": UNFIT_X,
            "unfit": UNFIT,
        }

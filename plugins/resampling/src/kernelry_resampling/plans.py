"""How a gather is cut into tasks, what room those need and how long they take."""

import abc
import functools
import math
from typing import Any, ClassVar

from kernelry.planning import costs
from kernelry.planning.costs import ceil_div, even_block
from kernelry.planning.nests import Loop, Nest
from kernelry.problems.resampling import Resampling
from kernelry.solvers import Context, Kernel, NativeStep, private
from kernelry_resampling.axes import Axis, Gather

ROWS = 4
"""So many rows are permuted together, and share what is read from the tables."""

_LONGEST_SUM = 256  # along one axis, that float32 holds to the promise
_MOST_WEIGHTS = 1 << 13  # in the table of one axis
_LONGEST_BLOCK = 1024
_TASK_BYTES = range(128 << 10, 1 << 20)
_TASKS = 256
_BAND_BYTES = 12 << 10
_ROWS_PER_TABLE = 48  # A table costs as much to fill as several rows to resample.


class Plan(abc.ABC):
    """A task has some planes, a block of each blended axis, and a piece of the line.

    Vectors lie along the line. Planes are the other axes that are not resampled.
    """

    factory: ClassVar[str]

    planes: Nest
    blended: tuple[Axis, ...]
    line: Loop

    def __init__(self, problem: Resampling, context: Context) -> None:
        self.problem, self.context = problem, context
        self.gather = gather = Gather.of(problem)
        self.long = any(gather.taps(axis) > _LONGEST_SUM for axis in gather.axes)
        self.sum_dtype = "float64" if self.long else problem.sum_dtype
        self.dtype = gather.source.tensor.dtype if gather.copies else self.sum_dtype
        self.itemsize = (
            gather.source.tensor.itemsize if gather.copies else int(self.dtype[-2:]) // 8
        )
        self.lanes = costs.cpu_of(context).target.vector_bytes // self.itemsize

    @property
    @abc.abstractmethod
    def piece(self) -> int:
        """The elements of the line in a task."""

    @abc.abstractmethod
    def cycles(self) -> float: ...

    def own_arguments(self) -> dict[str, Any]:
        return {}

    @functools.cached_property
    def task_size(self) -> int:
        """In elements of the target."""
        nbytes = self.gather.source.tensor.nbytes + self.gather.target.tensor.nbytes
        share = min(max(nbytes // _TASKS, _TASK_BYTES.start), _TASK_BYTES.stop)
        return self.gather.target.tensor.size * share // nbytes

    @property
    def lines(self) -> int:
        return self.gather.target.tensor.size // self.line.size

    @property
    def task_lines(self) -> int:
        return self.task_size // self.piece

    def tabled_taps(self, axis: Axis) -> int:
        """Long sums compute their weights as they go: a table could be as large as the source."""
        return self.gather.taps(axis) if self.gather.linear and not self.long else 0

    def access_cycles(self, operand: str, elements: int) -> float:
        """To load or store a stretch of the line."""
        vectors = ceil_div(elements, self.lanes)
        if self.line.strides[operand] == 1:
            return 0.8 * vectors
        return 1.5 * elements + 12 * (elements < self.lanes)

    def seconds(self) -> float:
        return costs.streaming_seconds(self.problem, self.context, self.cycles() + 300)

    def step(self) -> NativeStep:
        gather, arguments = self.gather, dict[str, Any]()
        lines, tasks = self.task_lines, ceil_div(self.line.size, self.piece)
        for at, axis in reversed(list(enumerate(self.blended))):
            taps = self.tabled_taps(axis)
            most = min(lines, _LONGEST_BLOCK, _MOST_WEIGHTS // max(taps, 1))
            block = even_block(axis.targets, most)
            lines, tasks = lines // block, tasks * ceil_div(axis.targets, block)
            arguments[f"axis{at}"] = (*axis._replace(block=block), taps)
            room = block + self.lanes
            arguments[f"runs{at}"] = private(f"runs {at}", (2, room), "int64")
            arguments[f"weights{at}"] = private(f"weights {at}", (taps + 1, room), self.sum_dtype)
        planes = even_block(self.planes.size, lines)
        arguments |= {
            "source": gather.source,
            "target": gather.target,
            "nest": self.planes.table(),
            "planes": (self.planes.size, planes),
            "line": (self.line.size, self.piece),
            "source_stride": self.line.strides["source"],
            "target_stride": self.line.strides["target"],
            **self.own_arguments(),
        }
        options = {
            "linear": gather.linear,
            "backward": gather.backward,
            "tabled": not self.long,
            "rank": len(self.blended),
            "lanes": self.lanes,
            "dense_source": self.line.strides["source"] == 1,
            "dense_target": self.line.strides["target"] == 1,
        }
        kernel = Kernel(self.factory, options, self.sum_dtype)
        tasks *= ceil_div(self.planes.size, planes)
        return NativeStep(kernel, arguments, tasks, self.seconds())


class Channels(Plan):
    """The line is the innermost axis that is not resampled, and all the others are blended."""

    factory = "kernelry_resampling.kernels:channels_kernel"

    def __init__(self, problem: Resampling, context: Context) -> None:
        super().__init__(problem, context)
        others = self.gather.others
        self.planes, self.blended = others.outer, self.gather.axes
        self.line = others.inner if others.loops else Loop(1, dict.fromkeys(others.names, 1))

    @property
    def piece(self) -> int:
        vectors = even_block(ceil_div(self.line.size, self.lanes), self.task_size // self.lanes)
        return min(vectors * self.lanes, self.line.size)

    def cycles(self) -> float:
        size, taps = self.line.size, self.gather.mean_taps(*self.blended)
        loads = taps * (self.access_cycles("source", size) + self.gather.backward)
        return self.lines * (6 + loads + self.access_cycles("target", size))


class Rows(Plan):
    """The line is the innermost resampled axis, with the channels of its pixels if those are few.

    A vector of targets is a `group` of whole pixels: as many as find their sources in one vector.
    """

    factory = "kernelry_resampling.kernels:rows_kernel"

    def __init__(self, problem: Resampling, context: Context) -> None:
        super().__init__(problem, context)
        others, row = self.gather.others, self.gather.axes[-1]
        inner = others.inner
        along = Loop(row.targets, {"target": row.target_stride, "source": row.source_stride})
        mixed = 1 < inner.size <= self.lanes and along.continues(inner)
        self.channels, self.planes = (inner.size, others.outer) if mixed else (1, others)
        self.line = Loop(row.targets * self.channels, (inner if mixed else along).strides)
        self.blended, self.taps = self.gather.axes[:-1], self.gather.taps(row)
        pixels = self.lanes // self.channels
        self.group = min(pixels, row.targets_within(pixels))
        most = min(
            _LONGEST_BLOCK // self.lanes,
            _MOST_WEIGHTS // (self.taps * self.lanes),
            row.targets_within(2 * _LONGEST_BLOCK // self.channels) // self.group,
        )
        self.groups = even_block(ceil_div(row.targets, self.group), most)
        self.row = row._replace(block=min(self.groups * self.group, row.targets))

    @property
    def piece(self) -> int:
        return int(self.row.block * self.channels)

    @property
    def task_lines(self) -> int:
        rows = _ROWS_PER_TABLE // math.ceil(self.gather.mean_taps(*self.blended) / 2)
        return max(super().task_lines, rows, ROWS)

    def own_arguments(self) -> dict[str, Any]:
        # Every tap loads a whole vector, also those for which a pixel has no source.
        length = (self.row.reach(self.row.block) + self.taps) * self.channels
        pitch = (ceil_div(length, self.lanes) + 1) * self.lanes
        band = max(_BAND_BYTES // (pitch * self.itemsize * ROWS), 1) * ROWS
        vectors = self.groups, self.lanes
        return {
            "row": tuple(self.row),
            "channels": self.channels,
            "group": self.group,
            "taps": self.taps,
            "pitch": pitch,
            "band": band,
            "source_end": self.gather.source.tensor.span.stop,
            "blends": private("blends", (band, pitch), self.dtype),
            "addresses": private("addresses", (band, 2), "int64"),
            "windows": private("windows", self.groups, "int64"),
            "places": private("places", vectors, f"int{8 * self.itemsize}"),
            "weights": private("weights", (self.taps, *vectors), self.sum_dtype),
        }

    def cycles(self) -> float:
        groups, sources = ceil_div(self.row.targets, self.group), self.row.sources * self.channels
        blending = self.gather.mean_taps(*self.blended) * self.access_cycles("source", sources)
        storing = self.access_cycles("target", self.group * self.channels)
        rows = max(self.lines, ROWS) * (6 + blending + groups * (1.2 * self.taps + storing))
        return rows + ceil_div(self.lines, self.task_lines) * groups * (40 + 10 * self.taps)

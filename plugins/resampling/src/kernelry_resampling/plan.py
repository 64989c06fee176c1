"""How a gather is cut into tasks, what room those need and how long they take."""

import abc
import functools
from typing import Any, ClassVar

from kernelry.planning import costs
from kernelry.planning.costs import ceil_div, even_block
from kernelry.planning.nests import Loop, Nest
from kernelry.problems.resampling import Resampling
from kernelry.solvers import Context, Kernel, NativeStep, Verdict, private
from kernelry_resampling.axes import Axis, Gather

LONGEST_BLOCK = 1024
MOST_WEIGHTS = 1 << 13  # in the table of one axis

_LONGEST_SUM = 256  # along one axis, that float32 keeps within the promise
_TASKS, _LEAST_TASK_BYTES, _MOST_TASK_BYTES = 256, 128 << 10, 1 << 20


class Plan(abc.ABC):
    """A task has some planes, a block of each blended axis, and a piece of the line.

    Vectors lie along the line. Planes are the other axes that are not resampled.
    """

    method: ClassVar[str]
    """The name of the solvers, and of their kernel."""

    planes: Nest
    blended: tuple[Axis, ...]
    line: Loop

    def __init__(self, problem: Resampling, context: Context) -> None:
        self.problem, self.context = problem, context
        self.gather = gather = Gather.of(problem)
        self.long = any(gather.taps(axis) > _LONGEST_SUM for axis in gather.axes)
        self.sum_dtype = "float64" if self.long else problem.sum_dtype
        self.lanes = costs.cpu_of(context).target.computing_in(self.sum_dtype).lanes

    @staticmethod
    def accepts(gather: Gather) -> Verdict:
        return True

    @property
    @abc.abstractmethod
    def piece(self) -> int:
        """The elements of the line in a task."""

    @abc.abstractmethod
    def cycles(self) -> float: ...

    def own_arguments(self) -> dict[str, Any]:
        return {}

    def own_options(self) -> dict[str, Any]:
        return {}

    @functools.cached_property
    def task_size(self) -> int:
        """In elements of the target."""
        nbytes = self.gather.source.tensor.nbytes + self.gather.target.tensor.nbytes
        share = min(max(nbytes // _TASKS, _LEAST_TASK_BYTES), _MOST_TASK_BYTES)
        return self.gather.target.tensor.size * share // nbytes

    @property
    def lines(self) -> int:
        return self.gather.target.tensor.size // self.line.size

    @property
    def task_lines(self) -> int:
        return self.task_size // self.piece

    def access_cycles(self, operand: str, elements: int) -> float:
        """To load or store a stretch of the line."""
        if self.line.strides[operand] == 1:
            return 0.8 * ceil_div(elements, self.lanes)
        return 1.5 * elements + 12 * (elements < self.lanes)

    def seconds(self) -> float:
        return costs.streaming_seconds(self.problem, self.context, self.cycles() + 300)

    def step(self) -> NativeStep:
        gather, strides, arguments = self.gather, self.line.strides, self.own_arguments()
        lines, tasks = self.task_lines, ceil_div(self.line.size, self.piece)
        for at, axis in reversed(list(enumerate(self.blended))):
            # Long sums work out their weights as they go: a table could be as large as the source.
            taps = gather.taps(axis) if gather.linear and not self.long else 0
            block = even_block(axis.targets, min(lines, LONGEST_BLOCK, MOST_WEIGHTS // (taps or 1)))
            lines, tasks = lines // block, tasks * ceil_div(axis.targets, block)
            pitch = block + self.lanes
            arguments[f"axis{at}"] = (*axis._replace(block=block), taps)
            arguments[f"runs{at}"] = private(f"runs {at}", 2 * pitch, "int64")
            arguments[f"weights{at}"] = private(f"weights {at}", taps * pitch or 1, self.sum_dtype)
        planes = even_block(self.planes.size, lines)
        arguments |= {
            "source": gather.source,
            "target": gather.target,
            "source_stride": strides["source"],
            "target_stride": strides["target"],
            "nest": self.planes.table(),
            "planes": (self.planes.size, planes),
            "line": (self.line.size, self.piece),
        }
        options = self.own_options() | {
            "linear": gather.linear,
            "backward": gather.backward,
            "tabled": not self.long,
            "rank": len(self.blended),
            "dense_source": strides["source"] == 1,
            "dense_target": strides["target"] == 1,
        }
        factory = f"kernelry_resampling.kernels:{self.method}_kernel"
        tasks *= ceil_div(self.planes.size, planes)
        return NativeStep(
            Kernel(factory, options, self.sum_dtype), arguments, tasks, self.seconds()
        )

"""Either direction as one gather: each target is a weighted sum of a run of sources."""

import math
from typing import Any, NamedTuple, Self

import attrs

from kernelry.planning.costs import ceil_div
from kernelry.planning.nests import Nest
from kernelry.problems.grids import Grid
from kernelry.problems.resampling import Resampling
from kernelry.solvers import Buffer, operands


class Axis(NamedTuple):
    """A resampled axis. The fields are ints in a plan, and values in a kernel.

    Target k has the sources from `(k * rise + first) // run` to before `(k * rise + end) // run`,
    as far as they exist. Source j is `k * rise + shift - j * run` of the grid's parts from it.
    """

    targets: Any
    sources: Any
    target_stride: Any
    source_stride: Any
    rise: Any
    run: Any
    first: Any
    end: Any
    shift: Any

    excess: Any = 0
    """In a gradient, the sources beyond the edges' own runs, which the edges take too."""

    block: Any = 1
    """The targets in a task."""

    @classmethod
    def forward(cls, grid: Grid, strides: tuple[int, int]) -> Self:
        start, unit = grid.start, grid.unit
        end = start + unit + (unit - 1) * grid.linear
        return cls(grid.outputs, grid.inputs, *strides, grid.step, unit, start, end, start)

    @classmethod
    def backward(cls, grid: Grid, strides: tuple[int, int]) -> Self:
        step, unit = grid.step, grid.unit
        level = step - 1 - grid.start  # gives the first output that is not before an input
        first, end = level - (unit - 1) * grid.linear, level + unit
        beyond = grid.outputs - ((grid.inputs - 1) * unit + end) // step
        excess = max(first // step, 0) + max(beyond, 0)
        return cls(grid.inputs, grid.outputs, *strides, unit, step, first, end, -grid.start, excess)

    def reach(self, targets: int = 1) -> int:
        """The most sources that so many neighbouring targets have."""
        most = ceil_div((targets - 1) * self.rise + self.end - self.first, self.run) + self.excess
        return min(most, self.sources)

    def targets_within(self, sources: int) -> int:
        """How many neighbouring targets are sure to have their first sources among so many."""
        return max(sources - 1 - self.excess, 0) * self.run // self.rise + (sources > 0)


@attrs.frozen
class Gather:
    source: Buffer
    target: Buffer

    axes: tuple[Axis, ...]
    """From the target's outermost to its innermost."""

    others: Nest
    """The axes that stay as they are."""

    linear: bool
    backward: bool

    @classmethod
    def of(cls, problem: Resampling) -> Self:
        source, target = operands(problem).values()
        strides = {"target": target.tensor.strides, "source": source.tensor.strides}
        pairs = list(zip(target.tensor.strides, source.tensor.strides))
        along = Axis.backward if problem.backward else Axis.forward
        axes = [along(grid, pairs[at]) for at, grid in problem.grids.items()]
        axes.sort(key=lambda axis: -abs(axis.target_stride))
        others = [at for at in range(problem.rank) if at not in problem.grids]
        nest = Nest.of(problem.x, strides, others)
        linear = problem.mode == "linear" and bool(axes)
        gather = cls(source, target, tuple(axes), nest, linear, problem.backward and bool(axes))
        if gather.copies:
            return attrs.evolve(gather, source=_as_bits(source), target=_as_bits(target))
        return gather

    @property
    def copies(self) -> bool:
        return not (self.linear or self.backward)

    def taps(self, axis: Axis) -> int:
        """The weights that a table holds for each target."""
        return axis.reach() if self.backward else 1 + self.linear

    def mean_taps(self, *axes: Axis) -> float:
        """The terms in a sum over these axes."""
        return math.prod(
            (1 + self.linear) * (axis.sources / axis.targets if self.backward else 1)
            for axis in axes
        )


def _as_bits(buffer: Buffer) -> Buffer:
    """As floats, half types would lose their subnormals and NaNs' payloads on the way."""
    tensor = attrs.evolve(buffer.tensor, dtype=f"int{8 * buffer.tensor.itemsize}")
    return attrs.evolve(buffer, tensor=tensor)

"""Describes a convolution and its data gradient alike, as correlations in phases.

A stride makes the data gradient's outputs read through different taps by turns. Those that use
the same taps are a phase, and for them it is an ordinary correlation. A convolution has one phase.
"""

import functools

import attrs

from kernelry.planning.costs import ceil_div
from kernelry.planning.geometry import Geometry, weight_steps
from kernelry.planning.phases import axis_phases
from kernelry.planning.products import share_inside
from kernelry.problems import ConvProblem

_FEWEST_OUTPUTS = 4
_MOST_SETS = 32


@attrs.frozen
class Phase:
    """Along one axis."""

    first: int
    """Its first output."""

    taps: range = range(0)
    inputs: range = range(0)
    """What the first output reads through each tap, in ascending order."""

    def shifted(self, outputs: int, inputs: int) -> "Phase":
        moved = range(self.inputs.start + inputs, self.inputs.stop + inputs, self.inputs.step)
        return Phase(self.first + outputs, self.taps, moved)


@attrs.frozen
class Correlation:
    g: Geometry
    """x is what is read and y what is written. A phase's inputs move on by the stride."""

    phases: tuple[tuple[Phase, ...], ...]
    y_step: tuple[int, ...]
    """For each axis: its phases, and the distance between the outputs of one."""

    w_steps: tuple[int, int, int]
    """In w, from one filter, channel or tap to the next."""

    has_padding: bool
    """Whether the windows read zeros beyond x, or else nothing."""

    rows_inside: float
    """The share of the windows' rows that lie within x."""

    @classmethod
    def forward(cls, problem: ConvProblem) -> "Correlation":
        g = Geometry.of(problem)
        phases = tuple(
            (Phase(0, range(taps), range(-before, taps * gap - before, gap)),)
            for taps, gap, before in zip(g.window, g.dilation, g.before)
        )
        return cls(g, phases, (1, 1, 1), (g.depth, *weight_steps(problem)), True, _rows_inside(g))

    @classmethod
    def adjoint(cls, problem: ConvProblem) -> "Correlation":
        g, (channel_step, tap_step) = Geometry.of(problem), weight_steps(problem)
        phases = tuple(map(_adjoint_phases, g.x_size, g.window, g.stride, g.dilation, g.before))
        swapped = attrs.evolve(
            g,
            channels=g.filters,
            filters=g.channels,
            x_size=g.y_size,
            y_size=g.x_size,
            stride=(1, 1, 1),
        )
        return cls(
            swapped, phases, g.stride, (channel_step, g.depth, tap_step), False, _rows_inside(g)
        )

    def undilated(self, any_length: bool) -> "Correlation":
        """Outputs that are a dilation apart share their inputs. If that is a multiple of the
        stride, and rows are long enough, this makes a phase of each such set along the rows."""
        *others, columns = self.phases
        stride, step, gap = self.g.stride[2], self.y_step[2], columns[0].inputs.step
        count = gap // stride
        if gap % stride or not 1 < count <= _MOST_SETS or len(columns[0].taps) == 1:
            return self
        if not any_length and self.grid[2] < count * _FEWEST_OUTPUTS:
            return self
        sets = (phase.shifted(at * step, at * stride) for phase in columns for at in range(count))
        return attrs.evolve(
            self,
            g=attrs.evolve(self.g, stride=(*self.g.stride[:2], gap)),
            phases=(*others, tuple(sets)),
            y_step=(*self.y_step[:2], step * count),
        )

    @property
    def grid(self) -> tuple[int, ...]:
        """The outputs of a phase along each axis, at most."""
        return tuple(map(ceil_div, self.g.y_size, self.y_step))


@functools.lru_cache(maxsize=16)
def _rows_inside(g: Geometry) -> float:
    """As if nothing happened along the rows."""
    x_size, y_size, window = ((*sizes[:2], 1) for sizes in (g.x_size, g.y_size, g.window))
    rows = attrs.evolve(g, x_size=x_size, y_size=y_size, window=window, before=(*g.before[:2], 0))
    return share_inside(rows)


def _adjoint_phases(
    size: int, window: int, stride: int, gap: int, before: int
) -> tuple[Phase, ...]:
    phases = {
        first: Phase(first, taps, range(start, start + len(taps) * step, step))
        for first, taps, step, start in axis_phases(window, stride, gap, before)
    }
    idle = [Phase(first) for first in range(min(stride, size)) if first not in phases]
    return *phases.values(), *idle

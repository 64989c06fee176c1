"""Cuts a convolution into plain correlations, each of one tile with one piece of the filter.

A stride deals the taps into phases, and a dilation the outputs. A phase of taps that is too long
for a tile is cut into segments, whose results add up like those of the phases and the channels.
"""

import functools
import math
from typing import Any, Self

import attrs

from kernelry.planning.costs import ceil_div
from kernelry.planning.geometry import Geometry
from kernelry.problems.tensor import Shape


@attrs.frozen
class Cut:
    """Along one axis, `count` parts of `length` values, which are `step` apart. Part i starts at
    i % phases + i // phases * length * step."""

    count: int
    phases: int
    length: int
    step: int


@attrs.frozen
class Axis:
    inputs: int
    outputs: int
    taps: int
    stride: int
    dilation: int
    before: int

    @classmethod
    @functools.lru_cache(maxsize=16)
    def all_of(cls, g: Geometry) -> list["Axis"]:
        axes = zip(g.x_size, g.y_size, g.window, g.stride, g.dilation, g.before)
        # A single tap has any dilation, and this one needs no phases.
        return [cls(x, y, taps, s, d if taps > 1 else s, p) for x, y, taps, s, d, p in axes]

    @functools.cached_property
    def step(self) -> int:
        """Between the inputs of a tile."""
        return math.lcm(self.stride, self.dilation)

    @functools.cached_property
    def phase_taps(self) -> int:
        return ceil_div(self.taps, self.step // self.dilation)

    @functools.cached_property
    def phase_outputs(self) -> int:
        return ceil_div(self.outputs, self.step // self.stride)

    @functools.cached_property
    def whole(self) -> int:
        """The shortest tile that holds all outputs of a phase."""
        span = self.phase_outputs + self.phase_taps - 1
        if self.step > 1 or self.before < 0:
            return span
        # As the tile wraps around, the padding before the image can be that after it too.
        shared = max(span - self.before, self.before + self.inputs, self.taps, self.outputs)
        return min(span, shared)

    def heard(self, of_taps: bool) -> range:
        """The outputs, or the taps, whose sums reach beyond the padding into the image."""
        outputs, taps = (self.outputs, self.stride), (self.taps, self.dilation)
        (count, step), (terms, gap) = (taps, outputs) if of_taps else (outputs, taps)
        first = ceil_div(self.before - (terms - 1) * gap, step)
        return range(max(first, 0), min(ceil_div(self.before + self.inputs, step), count))

    def cuts(self, length: int) -> tuple[Cut, Cut]:
        """Of the outputs into tiles of that length, and of the taps into pieces."""
        segments, taps, hop = 1, self.phase_taps, self.phase_outputs
        if length < self.whole:
            # Few outputs leave the taps more than half of the tile.
            segments = ceil_div(taps, max(ceil_div(2 * length, 3), length + 1 - hop))
            taps = ceil_div(taps, segments)
            hop = length - taps + 1
        y_step, w_step = self.step // self.stride, self.step // self.dilation
        y_phases, w_phases = min(y_step, self.outputs), min(w_step, self.taps)
        tiles = Cut(y_phases * ceil_div(self.phase_outputs, hop), y_phases, hop, y_step)
        return tiles, Cut(w_phases * segments, w_phases, taps, w_step)


@attrs.frozen
class Tiling:
    g: Geometry
    tile_cuts: tuple[Cut, ...]
    piece_cuts: tuple[Cut, ...]

    @classmethod
    def of(cls, g: Geometry, size: Shape) -> Self:
        return cls(g, *zip(*map(Axis.cuts, Axis.all_of(g), size)))

    @functools.cached_property
    def tiles(self) -> int:
        """In all images."""
        return self.g.batch * math.prod(cut.count for cut in self.tile_cuts)

    @functools.cached_property
    def pieces(self) -> int:
        return math.prod(cut.count for cut in self.piece_cuts)

    def filter_arguments(self, channels_last: bool) -> dict[str, Any]:
        """The filters count as the images of w. Nothing here depends on the batch."""
        g = self.g
        sizes = {name: getattr(g, name) for name in ("groups", "channels", "filters")}
        w = _view("w", g.channels, g.window, channels_last) | _cuts("w", self.piece_cuts)
        return sizes | w | {"pieces": self.pieces}

    def image_arguments(self, channels_last: bool) -> dict[str, Any]:
        g = self.g
        return {
            **{name: getattr(g, name) for name in ("stride", "dilation", "before")},
            **_view("x", g.groups * g.channels, g.x_size, channels_last),
            **_view("y", g.groups * g.filters, g.y_size, channels_last),
            **_cuts("y", self.tile_cuts),
            "x_step": tuple(axis.step for axis in Axis.all_of(g)),
            "tiles": self.tiles,
        }

    def silence_arguments(self, of_taps: bool) -> dict[str, Any]:
        """For a kernel whose results are the outputs, or the taps."""
        heard = [axis.heard(of_taps) for axis in Axis.all_of(self.g)]
        return {
            "heard_from": tuple(each.start for each in heard),
            "heard_to": tuple(each.stop for each in heard),
            "has_silence": tuple(map(len, heard)) != (self.g.window if of_taps else self.g.y_size),
        }


def _cuts(name: str, cuts: tuple[Cut, ...]) -> dict[str, Shape]:
    fields = attrs.fields_dict(Cut)
    return {f"{name}_{field}": tuple(getattr(cut, field) for cut in cuts) for field in fields}


def _view(name: str, channels: int, size: Shape, channels_last: bool) -> dict[str, Shape]:
    pixels, pixel = math.prod(size), channels if channels_last else 1
    spatial = (pixel * math.prod(size[axis + 1 :]) for axis in range(3))
    strides = channels * pixels, 1 if channels_last else pixels, *spatial
    return {f"{name}_size": size, f"{name}_strides": strides}

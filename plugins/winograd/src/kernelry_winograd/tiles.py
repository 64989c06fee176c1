"""The tiles' way into the transformed domain and back, in staged code.

Spectra are [point][tile][depth]. The depth has one vector of channels of each piece, then the next.
"""

# ruff: noqa: B023 (staged loops run their bodies once, and call these functions there)

import math
from collections.abc import Iterator
from typing import Any, NamedTuple

import attrs

from kernelry.simd import Pointer, Value, loop, minimum, when
from kernelry.simd.memory import lanes_below
from kernelry.simd.prefetch import Wishes
from kernelry.simd.survey import Survey
from kernelry.simd.windows import Run, runs
from kernelry_winograd.arithmetic import apply_twice
from kernelry_winograd.layouts import Box, ChannelsFirst, ChannelsLast
from kernelry_winograd.transforms import Matrix, Transforms, transforms

Span = tuple[Value, Value]
"""The first of some tiles, or of some channels among all groups', and their number."""


class Spectra(NamedTuple):
    start: Pointer
    point_step: Value
    tile_step: Value | int

    def store(self, point: Value, tile: Value, depth: Value, vectors: list[Value]) -> None:
        """At some points in a row."""
        start = self.start + point * self.point_step + tile * self.tile_step + depth
        start.store_all(vectors, self.point_step)


class Tiles:
    """Pairs are (height, width). `a` has the fields of a `Geometry` and of a `Tiling`."""

    def __init__(
        self, lanes: int, outputs: tuple[int, int], taps: tuple[int, int], channels_last: bool
    ) -> None:
        self.lanes, self.outputs, self.taps = lanes, outputs, taps
        self.inputs = tuple(count + more - 1 for count, more in zip(outputs, taps))
        self.points = math.prod(self.inputs)
        self._layout = ChannelsLast() if channels_last else ChannelsFirst()

    def transforms(self, gradient: bool = False) -> list[Transforms]:
        return [transforms(*pair, gradient) for pair in zip(self.outputs, self.taps)]

    def _output_box(self, a: Any, run: Run, data: Pointer, channels: Span) -> Box:
        rest, across = divmod(run.plane, a.phases[1])
        plane, down = divmod(rest, a.phases[0])
        top = down + run.row * self.outputs[0] * a.gap[0]
        left = across + run.column * self.outputs[1] * a.gap[1]
        return Box(
            data,
            a.y_size,
            all_channels=a.groups * a.filters,
            image=run.image,
            channel=channels[0],
            channels=channels[1],
            corner=(plane, top, left),
            step=a.gap,
            tiles=run.count,
            shape=self.outputs,
            advance=self.outputs[1],
        )

    def _input_boxes(self, a: Any, run: Run, channels: Span) -> Iterator[tuple[Value, Box]]:
        """Each piece's number and box."""
        box = self._output_box(a, run, a.x, channels)
        for piece in loop(a.pieces):
            offsets = a.piece_offsets + 3 * piece
            inputs = attrs.evolve(
                box,
                size=a.x_size,
                all_channels=a.groups * a.channels,
                corner=tuple(box.corner[at] * a.stride[at] + offsets[at] for at in range(3)),
                step=tuple(gap * stride for gap, stride in zip(a.gap, a.stride[1:])),
                shape=self.inputs,
            )
            yield piece, inputs

    def _read(
        self, a: Any, box: Box, matrices: list[Matrix], number: Value, survey: Survey
    ) -> Iterator[tuple[Value, Value, Value, list[Value]]]:
        """Yields a tile, a channel, a column's first point and that column of the spectrum.

        The survey tells the box's tiles from all others by their `number`.
        """
        down, across = matrices
        for tile, c, load_row in self._layout.read(a, box):
            place = ((number + tile) * box.all_channels + box.channel + c) * box.shape[0]

            def survey_row(i: Value) -> list[Value]:
                survey.see(row := load_row(i), place + i)
                return row

            for j, column in apply_twice(across, down, survey_row):
                yield tile, c, j * self.inputs[0], column

    def read_inputs(
        self, a: Any, tiles: Span, channels: Span, spectra: Spectra, survey: Survey
    ) -> None:
        """The last vector of channels is stored whole, and the next piece's overlaps it."""
        matrices = [each.inputs for each in self.transforms()]
        for run in runs(*tiles, a.grid):
            for piece, box in self._input_boxes(a, run, channels):
                number = piece * a.all_tiles + tiles[0] + run.done
                for tile, c, point, column in self._read(a, box, matrices, number, survey):
                    depth = c * a.pieces + piece * minimum(box.channels - c, self.lanes)
                    spectra.store(point, run.done + tile, depth, column)

    def read_gradient(
        self, a: Any, tiles: Span, filters: Span, spectra: Spectra, survey: Survey
    ) -> None:
        matrices = [each.weights for each in self.transforms(gradient=True)]
        for run in runs(*tiles, a.grid):
            box = self._output_box(a, run, a.dy, filters)
            for tile, k, point, column in self._read(a, box, matrices, tiles[0] + run.done, survey):
                spectra.store(point, run.done + tile, k, column)

    def write_outputs(
        self,
        a: Any,
        tiles: Span,
        filters: Span,
        products: Pointer,
        step: int,
        activation: str | None,
    ) -> None:
        """From products that are [tile][vector of filters][point], with tiles `step` apart."""
        down, across = (each.outputs for each in self.transforms())
        height = self.inputs[0]
        for run in runs(*tiles, a.grid):
            box = self._output_box(a, run, a.y, filters)
            count = minimum(box.within(0), self.outputs[0])

            def rows(tile: Value, k: Value) -> Iterator[tuple[Value, list[Value]]]:
                own = products + (run.done + tile) * step + k * self.points
                bias = (a.bias + box.channel + k).load(lanes_below(box.channels - k))

                def load_column(j: Value) -> list[Value]:
                    return (own + j * height * self.lanes).load_all(height)

                for i, row in apply_twice(down, across, load_column, count):
                    yield i, [vector + bias for vector in row]

            self._layout.write(a, box, rows, activation)

    def wish_inputs(self, a: Any, tiles: Span, channels: Span) -> None:
        """Pieces that differ only in their first column share most of their memory."""
        for run in runs(*tiles, a.grid):
            for piece, box in self._input_boxes(a, run, channels):
                with when(a.piece_offsets[3 * piece + 2] == a.piece_offsets[2]):
                    self._layout.wish(Wishes(a), box)

    def wish_outputs(self, a: Any, tiles: Span, data: Pointer, filters: Span) -> None:
        for run in runs(*tiles, a.grid):
            self._layout.wish(Wishes(a), self._output_box(a, run, data, filters))

"""The tiles' way into the transformed domain and back, in staged code.

Spectra are [point][tile][depth]. The depth has one vector of channels of each piece, then the next.
"""

# ruff: noqa: B023 (staged loops run their bodies once, and call these functions there)

import math
from collections.abc import Iterator
from typing import Any

from kernelry.simd import Pointer, Value, loop, minimum, when
from kernelry.simd.memory import lanes_below
from kernelry.simd.prefetch import Wishes
from kernelry.simd.survey import Survey
from kernelry.simd.windows import Run, runs
from kernelry_winograd.arithmetic import apply_twice
from kernelry_winograd.layouts import Box, ChannelsFirst, ChannelsLast
from kernelry_winograd.transforms import transforms

Span = tuple[Value, Value]
"""The first of some tiles, or of some channels among all groups', and their number."""

Spectra = tuple[Pointer, Value, Value | int]
"""Where they start, and the distances between points and between tiles."""


class Tiles:
    """Pairs are (height, width). `a` has the fields of a `Geometry` and of a `Tiling`."""

    def __init__(
        self, lanes: int, outputs: tuple[int, int], taps: tuple[int, int], channels_last: bool
    ) -> None:
        self.lanes, self.outputs, self.taps = lanes, outputs, taps
        self.inputs = tuple(count + more - 1 for count, more in zip(outputs, taps))
        self.points = math.prod(self.inputs)
        self._layout = ChannelsLast() if channels_last else ChannelsFirst()

    def _output_box(self, a: Any, run: Run, data: Pointer, channels: Span) -> Box:
        rest, across = divmod(run.plane, a.phases[1])
        plane, down = divmod(rest, a.phases[0])
        top = down + run.row * self.outputs[0] * a.gap[0]
        left = across + run.column * self.outputs[1] * a.gap[1]
        tensor = data, a.y_size, a.groups * a.filters
        place = run.image, channels[0], (plane, top, left), a.gap
        return Box(*tensor, *place, channels[1], run.count, self.outputs, self.outputs[1])

    def _input_boxes(self, a: Any, run: Run, channels: Span) -> Iterator[tuple[Value, Box]]:
        """Each piece's number and box."""
        outputs = self._output_box(a, run, a.x, channels).corner
        tensor, step = (a.x, a.x_size, a.groups * a.channels), a.stride[1:]
        for piece in loop(a.pieces):
            offsets = a.piece_offsets + 3 * piece
            corner = tuple(outputs[at] * a.stride[at] + offsets[at] for at in range(3))
            place = run.image, channels[0], corner, (step[0] * a.gap[0], step[1] * a.gap[1])
            yield piece, Box(*tensor, *place, channels[1], run.count, self.inputs, self.outputs[1])

    def _read(
        self,
        a: Any,
        box: Box,
        name: str,
        number: Value,
        survey: Survey,
        spectra: Spectra,
        depth: Any,
    ) -> None:
        """By the gradient's matrices of that `name`. `number` tells the box from all others."""
        down, across = (
            getattr(transforms(*pair, gradient=True), name) for pair in zip(self.outputs, self.taps)
        )
        start, plane, step = spectra
        for tile, c, load_row in self._layout.read(a, box):
            place = ((number + tile) * box.all_channels + box.channel + c) * box.shape[0]

            def survey_row(i: Value) -> list[Value]:
                survey.see(row := load_row(i), place + i)
                return row

            spectrum = start + tile * step + depth(c)
            for j, column in apply_twice(across, down, survey_row):
                (spectrum + j * self.inputs[0] * plane).store_all(column, plane)

    def read_inputs(
        self, a: Any, tiles: Span, channels: Span, spectra: Spectra, survey: Survey
    ) -> None:
        """The last vector of channels is stored whole, and the next piece's overlaps it."""
        start, plane, step = spectra
        for run in runs(*tiles, a.grid):
            for piece, box in self._input_boxes(a, run, channels):

                def depth(c: Value) -> Value:
                    return c * a.pieces + piece * minimum(box.channels - c, self.lanes)

                number, own = piece * a.all_tiles + tiles[0] + run.done, start + run.done * step
                self._read(a, box, "inputs", number, survey, (own, plane, step), depth)

    def read_gradient(
        self, a: Any, tiles: Span, filters: Span, spectra: Spectra, survey: Survey
    ) -> None:
        start, plane, step = spectra
        for run in runs(*tiles, a.grid):
            box, own = self._output_box(a, run, a.dy, filters), start + run.done * step
            self._read(
                a, box, "weights", tiles[0] + run.done, survey, (own, plane, step), lambda c: c
            )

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
        down, across = (transforms(*pair).outputs for pair in zip(self.outputs, self.taps))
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

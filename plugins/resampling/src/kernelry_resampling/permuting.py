"""Staged code that resamples along rows, by permuting windows of one vector."""

from typing import Any

from kernelry.simd import Pointer, Value, Variable, branch, fma, iota, loop, minimum, select
from kernelry.simd.nests import store_along
from kernelry.simd.permutation import permute
from kernelry_resampling.axes import Axis
from kernelry_resampling.blending import Tile, nothing
from kernelry_resampling.plans import ROWS
from kernelry_resampling.taps import Runs, Style, weight


class Permuter:
    """For a task's piece of the row, whose sources are `length` elements from `start` on.

    Each group of targets has a window, the places of their first sources in it, and a vector of
    weights for each tap. The next tap's window is one pixel further.
    """

    def __init__(self, a: Any, style: Style, tile: Tile) -> None:
        self._a, self._style, self._tile = a, style, tile
        row, lanes = Axis(*a.row), style.lanes
        first, pixels = tile.start // a.channels, tile.length // a.channels
        head, tail = Runs(row, style, first), Runs(row, style, first + pixels - 1)
        self.start = head.first * a.channels
        self.length = (tail.first + tail.count) * a.channels - self.start
        self._groups = (pixels + a.group - 1) // a.group
        self._taps = a.taps if style.backward else 1 + style.linear

        lane = iota("int64", lanes)
        pixel = (lane.to("float32") / a.channels.to("float32")).to("int32").to("int64")
        channel = lane - pixel * a.channels
        for group in loop(self._groups):
            k = first + group * a.group + pixel
            run = Runs(row, style, k)
            window = run.first.shuffle([0]).reduce(minimum)
            a.windows[group] = window * a.channels - self.start
            places = (run.first - window) * a.channels + channel
            (a.places + group * lanes).store(places & (lanes - 1))
            for tap in () if style.copies else loop(self._taps):
                share = weight(row, style, k, run.first + tap, run.count)
                self._weights(group, tap).store(select(tap < run.count, share, 0))

    def _weights(self, group: Value, tap: Value | int) -> Pointer:
        weights: Pointer = self._a.weights
        return weights + (group * self._taps + tap) * self._style.lanes

    def _vectors(self, sources: list[Pointer], group: Value) -> list[Value]:
        a, style = self._a, self._style
        window, places = a.windows[group], (a.places + group * style.lanes).load(lanes=style.lanes)

        def terms(offset: Value) -> list[Value]:
            return [permute((row + offset).load(lanes=style.lanes), places) for row in sources]

        if style.copies:
            return terms(window)
        totals = [Variable(nothing(style)) for _ in sources]
        for tap in loop(self._taps) if style.backward else range(self._taps):
            weights = self._weights(group, tap).load()
            for total, term in zip(totals, terms(window + tap * a.channels)):
                more = fma(term, weights, total.value)
                # Forward, every target has its first tap.
                needed = not style.backward and tap == 0
                total.value = more if needed else select(weights > 0, more, total.value)
        return [total.value for total in totals]

    def resample(self, rows: Value) -> None:
        """The rows whose sources' and targets' addresses are listed."""
        a, lanes, tile = self._a, self._style.lanes, self._tile
        width = a.group * a.channels
        for row in loop(0, rows, ROWS):
            pairs = [a.addresses + 2 * minimum(row + at, rows - 1) for at in range(ROWS)]
            sources = [Pointer.at(pair[0], a.blends.dtype) for pair in pairs]
            targets = [Pointer.at(pair[1], a.target.dtype) for pair in pairs]
            for group in loop(self._groups):
                vectors, left = self._vectors(sources, group), tile.length - group * width
                # Spare lanes are stored too, if that is quicker. The next group replaces them.
                count = left if self._style.dense_target else minimum(left, width)
                for whole in branch(count >= lanes):
                    for target, vector in zip(targets, vectors):
                        place = target + group * width * tile.target_stride
                        store_along(place, tile.target_stride, vector, None if whole else count)

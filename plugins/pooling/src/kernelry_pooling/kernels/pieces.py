"""For `rows`: which elements of a row the results in one vector are made of."""

from typing import Any

import attrs

from kernelry.simd import Value, iota, maximum, minimum, select, target
from kernelry_pooling.kernels.folds import index_dtype
from kernelry_pooling.kernels.spans import Formula, quotient


@attrs.frozen(eq=False)
class Piece:
    """`rows._Plan.tables` says what the fields mean."""

    start: Value
    taps: Value
    places: Value
    counts: Value
    columns: Value
    divisors: Value


class ListedPieces:
    def __init__(self, a: Any) -> None:
        self._entries, self._lanes = a.pieces, a.lanes
        self._weights: Any = a.line_weights if "line_weights" in a else None

    def piece(self, number: Value) -> Piece:
        own = self._lanes + 4 * self._lanes.lanes * number
        return Piece(self._entries[2 * number], self._entries[2 * number + 1], *own.load_all(4))

    def weights(self, start: Value) -> Value:
        """Of a vector of sources, from that element of a row on."""
        return (self._weights + start).load()


class ComputedPieces:
    """The same, for a row whose tables would be long."""

    def __init__(self, a: Any, formula: Formula) -> None:
        self._formula, self._lane = formula, iota("int64", target().lanes)
        self._pixels, self._channels, self._last = a.pixels, a.channels, a.counts[-1] - 1
        self._sources = a.row_length // a.channels
        pixel = quotient(self._lane, a.channels)
        self._pixel, self._channel = minimum(pixel, a.pixels - 1), self._lane - pixel * a.channels

    def piece(self, number: Value) -> Piece:
        results = minimum(number * self._pixels + self._pixel, self._last)
        span = self._formula.span(results)
        start = select(span.count > 0, span.first, self._sources - 1).reduce(minimum)
        places = (span.first - start) * self._channels + self._channel
        columns = results if self._formula.job == "route" else span.first
        lanes = (each.to(index_dtype()) for each in (places, span.count, columns, span.divisor))
        return Piece(start * self._channels, span.count.reduce(maximum), *lanes)

    def weights(self, start: Value) -> Value:
        return self._formula[quotient(start + self._lane, self._channels)]

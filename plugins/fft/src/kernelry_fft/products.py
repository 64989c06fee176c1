"""For each frequency, the product of one matrix of spectra with the conjugate of another."""

import functools
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from kernelry.runtime.target import Target
from kernelry.simd import (
    Pointer,
    Value,
    Variable,
    branch,
    fma,
    loop,
    minimum,
    outlined,
    select,
    when,
)
from kernelry.simd.memory import zeros
from kernelry.simd.prefetch import PanelPrefetcher
from kernelry_fft.butterflies import Complex
from kernelry_fft.radices import product_tile


class Spectra(NamedTuple):
    """A matrix of them, and the distances along its three axes."""

    start: Pointer
    row: Value
    column: Value
    frequency: Value

    def at(self, row: Value | int, column: Value | int, frequency: Value) -> Pointer:
        return self.start + (row * self.row + column * self.column + frequency * self.frequency)


def correlate(
    target: Target,
    a: Any,
    sums: Spectra,
    signals: Spectra,
    filters: Spectra,
    sizes: tuple[Value, Value, Value],
    fresh: Value,
) -> None:
    """Add signals[i, l] times the conjugate of filters[j, l] to sums[i, j], which may be `fresh`.

    `sizes` count i, j and l. With one j and one l, the sums may take the signals' place.
    """
    for tiled in branch((sizes[0] > 1) & (sizes[1] > 1)):
        run = functools.partial(_correlate, product_tile(target) if tiled else None)
        outlined(run, a.frequencies, fresh, *sizes, *sums, *signals, *filters)


def _correlate(tile: tuple[int, int] | None, count: Value, fresh: Value, *operands: Any) -> None:
    rows, columns, depth = operands[:3]
    matrices = [Spectra(*operands[at : at + 4]) for at in (3, 7, 11)]
    if tile is None:
        for i in loop(rows):
            for j in loop(columns):
                for frequency in loop(count):
                    _add_tile([i], [j], depth, frequency, fresh, *matrices)
        return
    for frequency in loop(count):
        for j in loop(0, columns, tile[1]):
            last, filters = j + tile[1] >= columns, matrices[2]
            upcoming = filters.at(select(last, 0, j + tile[1]), 0, frequency + last.to("int64"))
            width, passes = tile[1] * 2 * upcoming.lanes, (rows + tile[0] - 1) // tile[0]
            ahead = PanelPrefetcher(upcoming, width, passes, lines=tile[1])
            for i in loop(0, rows, tile[0]):
                some_rows = [minimum(i + at, rows - 1) for at in range(tile[0])]
                some_columns = [minimum(j + at, columns - 1) for at in range(tile[1])]
                _add_tile(some_rows, some_columns, depth, frequency, fresh, *matrices, ahead)


def _add_tile(
    rows: Sequence[Value],
    columns: Sequence[Value],
    depth: Value,
    frequency: Value,
    fresh: Value,
    sums: Spectra,
    signals: Spectra,
    filters: Spectra,
    ahead: Callable[[Value], None] | None = None,
) -> None:
    totals = [[(Variable(zeros()), Variable(zeros())) for _ in rows] for _ in columns]
    for at in loop(depth):
        if ahead:
            ahead(at)
        values = [Complex.load(signals.at(i, at, frequency)) for i in rows]
        for j, column in zip(columns, totals):
            weight = Complex.load(filters.at(j, at, frequency))
            for value, (re, im) in zip(values, column):
                re.value = fma(value.im, weight.im, fma(value.re, weight.re, re.value))
                im.value = fma(-value.re, weight.im, fma(value.im, weight.re, im.value))
    cells = [
        (sums.at(i, j, frequency) + part * sums.start.lanes, total)
        for j, column in zip(columns, totals)
        for i, parts in zip(rows, column)
        for part, total in enumerate(parts)
    ]
    with when(~fresh):
        for place, total in cells:
            total.value += place.load()
    for place, total in cells:  # Only now, since a row or a column may be given twice.
        place.store(total.value)

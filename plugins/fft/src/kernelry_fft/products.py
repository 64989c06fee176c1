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


class Product(NamedTuple):
    """Adds signals[i, l] times the conjugate of filters[j, l] to sums[i, j], which may be `fresh`.

    With one j and one l, the sums may take the signals' place.
    """

    sums: Spectra
    signals: Spectra
    filters: Spectra

    rows: Value
    columns: Value
    depth: Value
    """These count i, j and l."""

    fresh: Value


def correlate(target: Target, a: Any, product: Product) -> None:
    def run(add: Callable[[Product, Value], None], *words: Any) -> None:
        matrices = (Spectra(*words[at : at + 4]) for at in (0, 4, 8))
        add(Product._make([*matrices, *words[12:-1]]), words[-1])

    words = *product.sums, *product.signals, *product.filters, *product[3:], a.frequencies
    for tiled in branch((product.rows > 1) & (product.columns > 1)):
        add = functools.partial(_by_tiles, *product_tile(target)) if tiled else _one_by_one
        outlined(functools.partial(run, add), *words)


def _one_by_one(p: Product, frequencies: Value) -> None:
    for i in loop(p.rows):
        for j in loop(p.columns):
            for frequency in loop(frequencies):
                _add_tile(p, [i], [j], frequency)


def _by_tiles(height: int, width: int, p: Product, frequencies: Value) -> None:
    for frequency in loop(frequencies):
        for j in loop(0, p.columns, width):
            last, tiles = j + width >= p.columns, (p.rows + height - 1) // height
            upcoming = p.filters.at(select(last, 0, j + width), 0, frequency + last.to("int64"))
            ahead = PanelPrefetcher(upcoming, width * 2 * upcoming.lanes, tiles, lines=width)
            for i in loop(0, p.rows, height):
                rows = [minimum(i + at, p.rows - 1) for at in range(height)]
                columns = [minimum(j + at, p.columns - 1) for at in range(width)]
                _add_tile(p, rows, columns, frequency, ahead)


def _add_tile(
    p: Product,
    rows: Sequence[Value],
    columns: Sequence[Value],
    frequency: Value,
    ahead: Callable[[Value], None] = lambda _: None,
) -> None:
    totals = [[(Variable(zeros()), Variable(zeros())) for _ in rows] for _ in columns]
    for at in loop(p.depth):
        ahead(at)
        values = [Complex.load(p.signals.at(i, at, frequency)) for i in rows]
        for j, column in zip(columns, totals):
            weight = Complex.load(p.filters.at(j, at, frequency))
            for value, (re, im) in zip(values, column):
                re.value = fma(value.im, weight.im, fma(value.re, weight.re, re.value))
                im.value = fma(-value.re, weight.im, fma(value.im, weight.re, im.value))
    cells = [
        (p.sums.at(i, j, frequency) + part * p.sums.start.lanes, total)
        for j, column in zip(columns, totals)
        for i, parts in zip(rows, column)
        for part, total in enumerate(parts)
    ]
    with when(~p.fresh):
        for place, total in cells:
            total.value += place.load()
    for place, total in cells:  # Only now, since a row or a column may be given twice.
        place.store(total.value)

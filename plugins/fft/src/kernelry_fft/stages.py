"""Runs the schedule of a `transform.Transform`, whose arguments `a` has, in either direction."""

import functools
from typing import Any

from kernelry.planning.costs import ceil_div
from kernelry.runtime.target import Target
from kernelry.simd import Pointer, Value, loop, outlined, when
from kernelry.simd.forecast import Forecast
from kernelry.simd.transpose import transpose
from kernelry_fft.butterflies import Complex, dft, inverse_dft
from kernelry_fft.radices import TRANSPOSE, TWIST, radices

_STAGE_WORDS = 5


def to_spectra(target: Target, a: Any, slots: Pointer, count: Value) -> None:
    """Transform the tiles in slots 1 to `count`. Each spectrum is left one slot further down."""
    for at in loop(count):
        outlined(functools.partial(_run, target, False), a, slots + at * a.slot)


def to_tiles(target: Target, a: Any, slots: Pointer, count: Value) -> None:
    """Undo `to_spectra`, but for a factor of 1 / `a.gain`."""
    for at in loop(count):
        outlined(functools.partial(_run, target, True), a, slots + (count - 1 - at) * a.slot)


def _run(target: Target, inverse: bool, a: Any, spectrum: Pointer) -> None:
    for at in loop(a.stages):
        stage = a.schedule + _STAGE_WORDS * (a.stages - 1 - at if inverse else at)
        kind, start, blocks, step, twiddles = (stage[word] for word in range(_STAGE_WORDS))
        for radix in radices(target):
            with when(kind == radix):
                run = functools.partial(_pass, radix, inverse)
                outlined(run, a, spectrum + start, blocks, step, a.twiddles + twiddles)
        with when(kind == TRANSPOSE):
            _transpose(inverse, a, spectrum)
        with when(kind == TWIST):
            _twist(inverse, a, spectrum)


def _pass(
    radix: int, inverse: bool, a: Any, data: Pointer, blocks: Value, step: Value, twiddles: Pointer
) -> None:
    """Meanwhile it fetches what `a.forecast` lists, if there is one."""
    pair = 2 * data.lanes
    lines = ceil_div(radix * data.lanes, 2 * data.line) if "forecast" in a else 0
    fetch = Forecast(a).ahead(blocks * step * lines) if lines else lambda _: None
    for block in loop(blocks):
        own = twiddles + block * (2 * (radix - 1))
        for at in loop(step):
            for line in range(lines):
                fetch((block * step + at) * lines + line)
            first = data + (block * radix * step + at) * pair
            places = [first + q * pair * step for q in range(radix)]
            if inverse:
                points = inverse_dft([Complex.load(place) for place in places])
                for q, (place, point) in enumerate(zip(places, points)):
                    (point * _twiddle(own, q).conjugate() if q else point).store(place)
            else:
                loaded = enumerate(map(Complex.load, places))
                points = dft([point * _twiddle(own, q) if q else point for q, point in loaded])
                for place, point in zip(places, points):
                    point.store(place)


def _twiddle(twiddles: Pointer, q: int) -> Complex:
    """Read at each use, since no registers are left to keep it in."""
    return Complex.broadcast(twiddles + 2 * (q - 1))


def _transpose(inverse: bool, a: Any, spectrum: Pointer) -> None:
    """Rows and columns beyond the tile's hold anything, and never meet the others."""
    lanes = spectrum.lanes
    row, column = 2 * lanes * a.strips, 2 * lanes * a.bands
    for band in loop(a.bands):
        for strip in loop(a.strips):
            for part in loop(0, 2 * lanes, lanes):
                rows = spectrum + a.slot + (band * row + 2 * strip) * lanes + part, row
                columns = spectrum + (strip * column + 2 * band) * lanes + part, column
                (source, step), (copy, copy_step) = (columns, rows) if inverse else (rows, columns)
                copy.store_all(transpose(source.load_all(lanes, step)), copy_step)


def _twist(inverse: bool, a: Any, spectrum: Pointer) -> None:
    pair = 2 * spectrum.lanes
    for at in loop(0, a.frequencies * pair, pair):
        twist = Complex.load(a.twist + at)
        (Complex.load(spectrum + at) * (twist.conjugate() if inverse else twist)).store(
            spectrum + at
        )

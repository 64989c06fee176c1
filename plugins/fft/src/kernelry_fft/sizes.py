"""Which tiles are worth a closer look."""

import functools
import itertools
from collections.abc import Iterable, Iterator

from kernelry.planning.costs import ceil_div
from kernelry.planning.geometry import Geometry
from kernelry.runtime.target import Target
from kernelry_fft.radices import LENGTHS
from kernelry_fft.tiling import Axis
from kernelry_fft.transform import Transform

_FOLDED_ROWS = (8, 16, 32, 48, 64, 80, 96, 128, 192, 256)
_FOLDED_COLUMNS = (16, 32, 48, 64, 80, 128, 144, 240)  # Whole vectors, on every target.
_EVEN_LENGTHS = tuple(2 * length for length in LENGTHS)

_transform = functools.cache(Transform)  # Each remembers its sizes and its cost.


def least_transform(g: Geometry, target: Target, most_bytes: int) -> Transform:
    """One that holds the filter, if that can be, in a small spectrum; however slow it is."""
    deep, tall, wide = (axis.phase_taps for axis in Axis.all_of(g))
    if deep == tall == 1 and wide > target.lanes:
        fitting = [each for each in _folded(target) if each.slot_bytes <= most_bytes]
        return next((each for each in fitting if each.size[2] >= wide), fitting[-1])
    needs = deep, ceil_div(tall, 2), wide
    ranks = [sum(length < need for length in LENGTHS[:-1]) for need in needs]
    while True:
        transform = _transform(target, False, *(LENGTHS[rank] for rank in ranks))
        if transform.slot_bytes <= most_bytes:
            return transform
        ranks[ranks.index(max(ranks))] -= 1


def likely_transforms(g: Geometry, target: Target, most_bytes: int) -> list[Transform]:
    """Among the tiles of equal `kibibytes`, each time the one that needs the least arithmetic."""
    best: dict[int, tuple[float, Transform]] = {}
    for transform, tiles, pieces in _candidates(g, target):
        if transform.slot_bytes <= most_bytes:
            each = transform.cycles + 4 * transform.spatial + 150
            products = 2 * transform.frequencies * g.channels * g.filters * pieces
            cycles = tiles * (each * (g.channels * pieces + g.filters) + products)
            if transform.kibibytes not in best or cycles < best[transform.kibibytes][0]:
                best[transform.kibibytes] = cycles, transform
    return [transform for _, transform in best.values()]


def _candidates(g: Geometry, target: Target) -> Iterator[tuple[Transform, int, int]]:
    """With the numbers of tiles in an image, and of pieces."""
    deep, tall, wide = Axis.all_of(g)
    if deep.phase_taps == tall.phase_taps == 1:
        lines = deep.phase_outputs * tall.phase_outputs
        folded = {each.size[2]: each for each in _folded(target)}
        for length, tiles, pieces in _options(wide, folded, 1, 1 << 15, 48):
            yield folded[length], lines * tiles, pieces
        if tall.outputs == 1:
            return
    side = 128 if deep.phase_taps == 1 else 24
    for (planes, i, p), (rows, j, q), (columns, k, r) in itertools.product(
        _options(deep, LENGTHS if deep.phase_taps > 1 else [1], 1, side, 4),
        _options(tall, _EVEN_LENGTHS, 2 * target.lanes, side, 8),
        _options(wide, LENGTHS, target.lanes, side, 8),
    ):
        yield _transform(target, False, planes, rows // 2, columns), i * j * k, p * q * r


def _options(
    axis: Axis, lengths: Iterable[int], unit: int, side: int, spans: int
) -> Iterable[tuple[int, int, int]]:
    """Rising lengths, each with its numbers of tiles and pieces, up to some `spans` of the filter.

    A length that saves nothing over a shorter one must fill its vectors, of `unit` values. From
    `side` on, it may be too short for the whole filter.
    """
    shortest = min(max(1.25 * axis.phase_taps, unit / 2), axis.whole, side)
    longest = min(spans * axis.phase_taps, axis.whole)
    options: dict[object, tuple[int, int, int]] = {}
    for length in (length for length in lengths if length >= shortest):
        tiles, pieces = (cut.count for cut in axis.cuts(length))
        options.setdefault((tiles, pieces, length % unit == 0), (length, tiles, pieces))
        if length >= longest and length % unit == 0:
            break
    return options.values()


@functools.cache
def _folded(target: Target) -> list[Transform]:
    """By rising length, the cheapest of each."""
    shapes = itertools.product(_FOLDED_ROWS, _FOLDED_COLUMNS)
    every = [Transform(target, True, 1, rows, columns) for rows, columns in shapes]
    every.sort(key=lambda each: (each.size, -each.cycles))
    return list({each.size: each for each in every}.values())

"""Plans the transform of a tile: N real values become N/2 complex ones.

A tile is a polynomial modulo z^n + 1 along one axis, and z^n - 1 along the others. Overlap-save
discards what wraps around, so the sign does no harm. It lets the two halves of the tile be the real
and imaginary parts of a polynomial modulo z^(n/2) - i, with no redundant or special frequencies.

Each pass splits every such polynomial, modulo z^m - r, by the roots of r. The first passes combine
whole rows; then the tile is transposed, and the others combine what were its columns. So no
butterfly moves a value between lanes, and frequencies stay in whatever order they come out.
"""

import functools
import math
from typing import Any

import attrs
import numpy as np

from kernelry.planning.costs import ceil_div
from kernelry.problems.tensor import Shape
from kernelry.runtime.target import Target
from kernelry.solvers import table
from kernelry_fft.radices import TRANSPOSE, TWIST, factorise

_NEAR_BYTES = 24 << 10  # A block of this size stays in L1 through all its passes.
_SQUARE_CYCLES, _TWIST_CYCLES, _STAGE_CYCLES = 4.2, 2.5, 15


@attrs.frozen
class Transform:
    """A half of the tile has `planes` of `rows` of `columns`. Memory alternates between a vector
    of the first half and one of the second: the two make a complex vector."""

    target: Target

    folded: bool
    """Whether the tile is one long row, which is cut into these rows of whole vectors."""

    planes: int
    rows: int
    columns: int

    @property
    def half(self) -> Shape:
        """In the image."""
        if self.folded:
            return 1, 1, self.rows * self.columns
        return self.planes, self.rows, self.columns

    @property
    def shift(self) -> Shape:
        """From the first half to the second."""
        return (0, 0, self.rows * self.columns) if self.folded else (0, self.rows, 0)

    @functools.cached_property
    def size(self) -> Shape:
        return tuple(map(sum, zip(self.half, self.shift)))

    @functools.cached_property
    def strips(self) -> int:
        """The complex vectors in a row."""
        return ceil_div(self.columns, self.target.lanes)

    @functools.cached_property
    def bands(self) -> int:
        """The complex vectors in a column, once it is transposed."""
        return ceil_div(self.planes * self.rows, self.target.lanes)

    @functools.cached_property
    def spatial(self) -> int:
        """The complex vectors in a tile."""
        return self.planes * self.rows * self.strips

    @functools.cached_property
    def frequencies(self) -> int:
        """The complex vectors in a spectrum."""
        return self.columns * self.bands

    @property
    def slot(self) -> int:
        """The values in the room for either: an odd number of complex vectors, for the caches."""
        lanes = self.target.lanes
        return (self.strips * self.bands * lanes | 1) * 2 * lanes

    @property
    def itemsize(self) -> int:
        return self.target.vector_bytes // self.target.lanes

    @functools.cached_property
    def slot_bytes(self) -> int:
        return self.slot * self.itemsize

    @functools.cached_property
    def kibibytes(self) -> int:
        """Of a spectrum, rounded up to a power of two."""
        return 1 << (2 * self.frequencies * self.target.vector_bytes - 1 >> 10).bit_length()

    @functools.cached_property
    def cycles(self) -> float:
        """In either direction, with the data in L1."""
        target, strips, bands = self.target, self.strips, self.bands
        deep, first = factorise(self.planes, target)
        down, second = factorise(self.rows, target)
        across, third = factorise(self.columns, target)
        return (
            self.spatial * (deep + down)
            + strips * bands * target.lanes * _SQUARE_CYCLES
            + self.frequencies * (across + self.folded * _TWIST_CYCLES)
            + _STAGE_CYCLES * (len(first + second + third) + 2)
        )

    def arguments(self) -> dict[str, Any]:
        names = "half", "shift", "strips", "bands", "spatial", "frequencies", "slot"
        sizes = {name: getattr(self, name) for name in names}
        return sizes | _tables(self) | {"gain": 1 / (self.planes * self.rows * self.columns)}


@attrs.define
class _Schedule:
    """Stages are (radix, start, blocks, step, twiddles): in each of some blocks, `step` butterflies
    combine complex vectors that are `step` apart. The two offsets count real values."""

    target: Target
    stages: list[tuple[int, ...]] = attrs.Factory(list)
    twiddles: list[np.ndarray] = attrs.Factory(list)

    def keep(self, parts: np.ndarray) -> int:
        start = sum(map(len, self.twiddles))
        self.twiddles.append(parts.ravel())
        return start

    def add_axes(self, start: int, step: int, *axes: tuple[int, float]) -> np.ndarray:
        """For nested axes, each with its length and the r of its modulus. Like the roots that are
        returned, one for each final position, r is given as a share of a full turn."""
        passes, turns = [], np.zeros(1)
        step *= math.prod(length for length, _ in axes)
        for length, turn in axes:
            turns = np.full(len(turns), turn)
            for radix in factorise(length, self.target)[1]:
                step //= radix
                angles = np.outer(turns / radix, range(1, radix))
                passes.append((radix, len(turns), step, self.keep(_parts(angles, -1))))
                turns = (np.add.outer(turns, range(radix)) / radix).ravel()
        self._add_passes(start, passes)
        return turns

    def _add_passes(self, start: int, passes: list[tuple[int, int, int, int]]) -> None:
        """Once blocks are small enough, each goes through all remaining passes before the next."""
        near, pair = _NEAR_BYTES // (2 * self.target.vector_bytes), 2 * self.target.lanes
        small = [each for each in passes if each[0] * each[2] <= near]
        for radix, blocks, step, twiddles in passes[: len(passes) - len(small)]:
            self.stages.append((radix, start, blocks, step, twiddles))
        chunks = small[0][1] if len(small) > 1 else 1
        for chunk in range(chunks):
            for radix, blocks, step, twiddles in small:
                first = chunk * blocks // chunks
                data, own = start + first * radix * step * pair, twiddles + first * 2 * (radix - 1)
                self.stages.append((radix, data, blocks // chunks, step, own))


def _parts(turns: np.ndarray, axis: int) -> np.ndarray:
    return np.stack([np.cos(2 * np.pi * turns), np.sin(2 * np.pi * turns)], axis)


@functools.lru_cache(maxsize=16)
def _tables(t: Transform) -> dict[str, Any]:
    """The tile is in the slot after that of its spectrum."""
    schedule, lanes = _Schedule(t.target), t.target.lanes
    roots = schedule.add_axes(t.slot, t.strips, (t.planes, 0), (t.rows, 1 / 4))
    schedule.stages.append((TRANSPOSE, 0, 0, 0, 0))
    twist = np.zeros(1)
    if t.folded:  # Each row is now modulo z^columns - root. Twisted, all are modulo z^columns - 1.
        turns = np.outer(np.arange(t.columns) / t.columns, np.resize(roots, t.bands * lanes))
        twist = _parts(turns.reshape(-1, lanes), 1)
        schedule.stages.append((TWIST, 0, 0, 0, 0))
    schedule.add_axes(0, t.bands, (t.columns, 0))
    return {
        "schedule": table(schedule.stages),
        "stages": len(schedule.stages),
        "twiddles": table(np.concatenate([*schedule.twiddles, [0]]), t.target.dtype),
        "twist": table(twist, t.target.dtype),
    }

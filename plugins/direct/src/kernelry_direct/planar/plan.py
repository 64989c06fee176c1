"""Plans the bands and the tiles that a convolution and its weight gradient share."""

import itertools
import math
from typing import Any

import attrs
import numpy as np

from kernelry.planning.costs import ceil_div, even_block
from kernelry.planning.geometry import Geometry, weight_steps
from kernelry.problems import ConvProblem
from kernelry.solvers import private, table
from kernelry_direct.bands import Bands
from kernelry_direct.sliding import Segments

MOST_COPIED = 1 << 17  # values

_MOST_TAPS = 32
_BAND_PIXELS = 4096
_BAND_COLUMNS = 256, 64
_MOST_SHUFFLED = 4


@attrs.frozen
class Plan:
    """A band's input is copied with its padding, and split by the strides into phases, in each of
    which the stride is 1. A tap is then a fixed offset.

    Vectors that start a pixel apart cannot share their loads. So a tile slides down the band, or
    along a row by whole vectors, where the taps of a segment are a vector apart.
    """

    g: Geometry
    lanes: int
    sizes: tuple[int, ...]
    bands: Bands

    axis: int
    """Along which tiles slide: 1 or 2."""

    pitch: int
    """Of the copy's rows. If tiles slide down, it is compiled in, and the same for all images."""

    @classmethod
    def of(cls, g: Geometry, lanes: int, sizes: tuple[int, ...], axis: int) -> "Plan":
        """With bands as large as fit, or else the smallest."""
        (_, height, width), tile, (below, beside) = g.y_size, sizes[0], _halo(g)
        room = MOST_COPIED // _planes(g)
        if axis == 1:
            fitting = (n for n in _BAND_COLUMNS if (tile + below) * (n + beside + lanes) <= room)
            most = next(fitting, lanes)
            columns = _even_block(width, most, lanes)
        else:
            most = min(_BAND_PIXELS, room // (1 + below) - beside - 2 * lanes)
            most = columns = _even_block(width, most, tile * lanes)
        pitch = lanes * (ceil_div(most + beside, lanes) | 1)  # Odd, to use all of the cache's sets.
        unit = tile if axis == 1 else 1
        rows = min(max(_BAND_PIXELS // columns, unit), room // pitch - below)
        bands = Bands.of(g, _even_block(height, rows, unit), columns)
        return cls(g, lanes, sizes, bands, axis, pitch)

    @property
    def height(self) -> int:
        """Of each plane of the copy."""
        return self.bands.rows + _halo(self.g)[0]

    @property
    def copied_columns(self) -> int:
        return self.lanes * ceil_div(self.bands.columns + _halo(self.g)[1], self.lanes)

    @property
    def values(self) -> int:
        return _planes(self.g) * self.height * self.pitch

    @property
    def slide(self) -> int:
        """In the copy, from one of a tile's inputs to the next."""
        return self.pitch if self.axis == 1 else self.lanes

    @property
    def chains(self) -> int:
        """Taps that are so far apart along the axis read what the tile's next vector does."""
        g, at = self.g, self.axis
        taps, rest = divmod(g.stride[at] * (1 if at == 1 else self.lanes), g.dilation[at])
        return g.window[at] if rest else min(taps, g.window[at])

    @property
    def segments(self) -> Segments:
        taps = self.g.window[self.axis]
        return Segments.of((taps // self.chains, ceil_div(taps, self.chains)), _MOST_TAPS)

    @property
    def shuffled_stride(self) -> int:
        """That along the rows, or 0 if it is so large that the copy gathers."""
        return self.g.stride[2] if self.g.stride[2] <= _MOST_SHUFFLED else 0

    def options(self) -> dict[str, Any]:
        lengths, stride = self.segments.lengths, self.shuffled_stride
        return {"sizes": self.sizes, "lengths": lengths, "stride": stride, "slide": self.slide}

    def arguments(self, problem: ConvProblem) -> dict[str, Any]:
        g, height, pitch, periods = self.g, self.height, self.pitch, _periods(self.g)
        c, plane, i, j = np.indices((g.channels, *g.window), sparse=True)
        phase = i % periods[0] * periods[1] + j % periods[1]
        copy = (phase * g.channels + c) * g.window[0] + plane
        row, column = i * g.dilation[1] // g.stride[1], j * g.dilation[2] // g.stride[2]
        channel_step, tap_step = weight_steps(problem)
        tap = (plane * g.window[1] + i) * g.window[2] + j
        inputs = (copy * height + row) * pitch + column
        places = np.stack([inputs, c * channel_step + tap * tap_step], -1)
        kinds = [
            places.take(np.array(self._first_taps(length), int), 1 + self.axis).reshape(-1, 2)
            for length in self.segments.lengths
        ]
        phases = (np.arange(n) * g.dilation[at] % g.stride[at] for at, n in enumerate(periods, 1))
        spare = self.sizes[-1] * self.slide + self.lanes  # for what overhanging tiles read
        return {
            **g.sizes(),
            **self.bands.arguments(),
            "depth": g.depth,
            "phases": table(list(itertools.product(*phases))),
            "phase_count": math.prod(periods),
            "padded": private("padded", self.values + spare, problem.sum_dtype),
            "padded_size": (height, pitch),
            "segments": table(np.concatenate(kinds)),
            "bounds": (0, *itertools.accumulate(map(len, kinds))),
            "down": int(self.axis == 1),
            "copied_columns": self.copied_columns,
            "y_slide": g.y_size[2] if self.axis == 1 else self.lanes,
            "ahead": self._ahead(),
            "tap_step": self.chains * tap_step * (g.window[2] if self.axis == 1 else 1),
        }

    def _ahead(self) -> int:
        """In y, from a band to the next."""
        g, bands = self.g, self.bands
        if bands.grid[2] > 1:
            return bands.columns
        return bands.rows * bands.columns * (g.filters if bands.count == 1 else 1)

    def _first_taps(self, length: int) -> list[int]:
        """Along the axis, of the segments of that length."""
        segments, apart = self.segments, self.chains
        chains = [range(first, self.g.window[self.axis], apart) for first in range(apart)]
        return sorted(taps[at] for taps in chains for at in segments.starts(len(taps), length))


def _even_block(total: int, most: int, unit: int) -> int:
    """If possible a multiple of the unit."""
    if total <= most or most < unit:
        return max(min(total, most), 1)
    return unit * even_block(ceil_div(total, unit), most // unit)


def _periods(g: Geometry) -> list[int]:
    """So many taps of a column, and of a row, lie in different phases."""
    steps = (stride // math.gcd(stride, gap) for stride, gap in zip(g.stride[1:], g.dilation[1:]))
    return list(map(min, g.window[1:], steps))


def _halo(g: Geometry) -> list[int]:
    """The rows and the columns by which a phase of the input is larger than its band."""
    return [(g.window[at] - 1) * g.dilation[at] // g.stride[at] for at in (1, 2)]


def _planes(g: Geometry) -> int:
    return g.channels * g.window[0] * math.prod(_periods(g))

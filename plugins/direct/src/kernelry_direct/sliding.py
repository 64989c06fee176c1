"""Plans tiles that slide over their input: each vector that is loaded serves several taps.

A window is cut into segments, whose taps read consecutive inputs. A tile is a line of outputs in
the same direction, so that a segment reads little more than one input for each of them.
"""

from collections.abc import Iterable, Iterator
from typing import Any

import attrs

from kernelry.planning.costs import ceil_div, target_for
from kernelry.planning.geometry import Geometry
from kernelry.problems import Problem
from kernelry.solvers import Context, private

LONGEST_SUM = 2048
"""The products that one register may add up before it passes them on."""

ROUND_TILES = 192
"""The tiles whose sums a weight gradient may add up before it passes them on."""


@attrs.frozen
class TileConfig:
    size: int
    """The vectors of outputs in a tile."""


def configs_for(problem: Problem, context: Context) -> tuple[TileConfig, TileConfig]:
    """The usual one, whose outputs take half of the registers and leave the others to the taps
    that are under way; and a smaller one."""
    registers = target_for(problem, context).registers
    return TileConfig(14 if registers == 32 else 7), TileConfig(registers // 4)


def margin(g: Geometry, lanes: int) -> float:
    """For an estimate. Many filters suit the general products too, which have one kernel for all
    windows. Unless the gain is clear, a layer should not compile another for the odd image size."""
    return 1.25 if g.filters > 2 * lanes else 1.0


def tile_sizes(config: TileConfig, exact: bool) -> tuple[int, ...]:
    """The smaller tiles finish a line. Unless they are `exact`, the last may reach past its end."""
    count = (config.size - 1).bit_length() + 1 if exact else 3
    return tuple(ceil_div(config.size, 1 << halvings) for halvings in range(count))


def level_arguments(depth: int, segment: int, values: int, dtype: str) -> dict[str, Any]:
    """For `sliding_kernel.in_levels`: of a sum's products and a segment's, and a tile's values."""
    if depth <= LONGEST_SUM:
        return {}
    return {"aside": private("aside", values, dtype), "level_block": ceil_div(LONGEST_SUM, segment)}


def tile_counts(outputs: int, sizes: tuple[int, ...]) -> Iterator[tuple[int, int]]:
    """Each size, and how many of the `sliding_kernel.tiles` have it."""
    for size in sizes:
        count = max((outputs + sizes[-1] - 1) // size, 0)
        outputs -= count * size
        yield size, count


@attrs.frozen
class Segments:
    """Cuts chains of taps, whose lengths differ by one at most, into segments that do so too."""

    pieces: int
    """Of each chain."""

    lengths: tuple[int, ...]
    """The longer one first. A kernel has code for each."""

    @classmethod
    def of(cls, chains: Iterable[int], longest: int) -> "Segments":
        chains = set(chains)
        pieces = ceil_div(max(chains), longest)
        lengths = {(taps + more) // pieces for taps in chains for more in (0, pieces - 1)}
        return cls(pieces, tuple(sorted(lengths - {0}, reverse=True)))

    def counts(self, taps: int) -> dict[int, int]:
        """How many segments of each length a chain has."""
        length, longer = divmod(taps, self.pieces)
        counts = {length + 1: longer, length: self.pieces - longer}
        return {length: counts.get(length, 0) for length in self.lengths}

    def starts(self, taps: int, length: int) -> range:
        """The first taps of a chain's segments of that length. The longer ones come first."""
        counts = self.counts(taps)
        start = sum(other * count for other, count in counts.items() if other > length)
        return range(start, start + counts[length] * length, length)

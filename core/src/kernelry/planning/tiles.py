"""The shapes of the micro-kernel's tile that a target's registers allow, and what they cost."""

from kernelry.planning.costs import ceil_div
from kernelry.runtime.target import Target

_SUMS_IN_FLIGHT = 8  # two multiply-add units, four cycles each


def tile_rows(vectors: int, target: Target, spare: int = 0) -> int:
    """Each row needs an address register too; and LLVM may load all of a column at once."""
    return min({1: 10, 2: 8}.get(vectors, 7), (target.registers - vectors - 1 - spare) // vectors)


def tile_widths(target: Target) -> range:
    return range(1, 6 if target.registers == 32 else 4)


def step_cycles(rows: float, vectors: float) -> float:
    """For one column of A times one row of B: bound by arithmetic, latency or loads."""
    loads = rows + vectors
    return max(rows * vectors, _SUMS_IN_FLIGHT, 1.15 * loads) / 2 + 0.04 * loads


def product_cycles(count: int, columns: int, depth: int, vectors: int, target: Target) -> float:
    """For a product of `count` rows, in tiles of that many vectors."""
    rows = tile_rows(vectors, target)
    tiles = ceil_div(count, rows)
    height = max(count / tiles, rows - 1)
    each = depth * step_cycles(height, vectors) + height * vectors + 10
    return tiles * ceil_div(columns, vectors * target.lanes) * each


def _cycles_by_width(columns: int, target: Target) -> dict[int, float]:
    """For a product of a fixed, large size, so that all image sizes share a kernel."""
    return {v: product_cycles(600, columns, 256, v, target) for v in tile_widths(target)}


def best_width(columns: int, target: Target) -> int:
    """The vectors that suit so many columns."""
    cycles = _cycles_by_width(columns, target)
    return min(cycles, key=cycles.__getitem__)


def likely_widths(columns: int, target: Target) -> list[int]:
    """The widths that are worth timing, the best first."""
    cycles = _cycles_by_width(columns, target)
    return [
        v
        for v in sorted(cycles, key=cycles.__getitem__)
        if cycles[v] <= 1.15 * min(cycles.values())
    ]

"""The configs that a problem may use."""

from collections.abc import Iterator

from kernelry.problems import ConvProblem
from kernelry_cuda.card import Card
from kernelry_cuda.tiling import Config, Tiling

# Rows, columns, depth, warps, stages. Hopper's tensor cores take 64 rows for each four warps.
_HALF_TILES = (
    (64, 16, 64, 4, 4),
    (64, 32, 64, 4, 4),
    (64, 32, 128, 4, 3),
    (64, 64, 32, 4, 3),
    (64, 64, 64, 4, 2),
    (64, 64, 64, 4, 4),
    (64, 64, 128, 4, 3),
    (64, 128, 64, 4, 2),
    (64, 128, 64, 4, 3),
    (64, 128, 64, 4, 4),
    (64, 128, 64, 4, 6),
    (128, 16, 64, 4, 3),
    (128, 32, 64, 4, 3),
    (128, 64, 64, 4, 3),
    (128, 64, 64, 4, 4),
    (128, 128, 32, 4, 3),
    (128, 128, 64, 4, 3),
    (128, 128, 64, 8, 3),
)
_FLOAT_TILES = (
    (64, 16, 32, 4, 3),
    (64, 32, 16, 4, 3),
    (64, 32, 32, 4, 3),
    (64, 64, 32, 4, 3),
    (64, 64, 64, 4, 3),
    (64, 128, 32, 4, 3),
    (128, 64, 32, 8, 3),
)
_PARTS = (1, 2, 3, 4, 6, 8, 12, 16, 24, 32)
_PADS = (1, 2, 4, 8, 16, 32, 64)


def tilings(problem: ConvProblem, card: Card, prepared: bool = True) -> Iterator[Tiling]:
    # Of the pads that lead to the same number of channels, the smallest stands for all.
    pads = sorted({-problem.w[1] % pad: pad for pad in reversed(_PADS)}.values())
    for tile in _FLOAT_TILES if problem.dtype == "float32" else _HALF_TILES:
        for pad in pads:
            for parts in _PARTS:
                tiling = Tiling(problem, Config(*tile, parts, pad), prepared)
                crowded = parts > 1 and tiling.tiles * parts > 4 * card.multiprocessors
                if crowded or tiling.shared_bytes > card.shared_bytes:
                    break
                if (parts - 1) * tiling.steps * tiling.config.depth < tiling.depth:  # None is idle.
                    yield tiling

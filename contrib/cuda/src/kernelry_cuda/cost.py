"""Estimates a tiling's time. The rates were fitted on an H100; on other cards they only rank."""

import math

from kernelry.planning.costs import ceil_div
from kernelry_cuda.card import Card
from kernelry_cuda.tiling import LINE, WIDEST_LOAD, Tiling

_SECTOR = 32  # bytes; the least that a cache moves
_REGISTERS = 1 << 16  # of a multiprocessor

# Seconds.
_LAUNCH = 0.8e-6
_START_OF_BLOCK = 1.0e-6
_FURTHER_KERNEL = 1.15e-6
_STEP = 0.025e-6
_LOAD_LATENCY = 0.35e-6

# Seconds for each byte that a multiprocessor moves, which is what limits the 16-bit types.
_LOAD = 9.5e-12
_NARROW_LOAD = 17e-12
_STORE = 22e-12
_SPLIT_PRODUCT = 0.8e-12  # for each product of float32

# Seconds for each byte that the whole card moves.
_MEMORY = 0.34e-12
_COPY = 0.3e-12


def seconds(tiling: Tiling, card: Card) -> float:
    problem, itemsize = tiling.problem, tiling.itemsize
    x, w, y = (math.prod(shape) * itemsize for shape in (problem.x, problem.w, problem.y))
    read = min(x, tiling.rows * problem.groups * tiling.depth * itemsize)  # A stride may skip some.
    traffic = read + w * tiling.w_parts + y
    memory = _MEMORY * traffic if traffic > 0.6 * card.l2_bytes else 0

    copies = [4 * tiling.sum_elements]
    if tiling.arranges_x:
        copies.append(x + tiling.x_elements * itemsize)
    if tiling.arranges_w and not tiling.prepared:
        copies.append(w + problem.w[0] * tiling.w_pitch * itemsize)
    further = sum(_FURTHER_KERNEL + _COPY * size for size in copies if size)
    return _LAUNCH + _slower(_product(tiling, card), memory, 4) + further


def _product(tiling: Tiling, card: Card) -> float:
    """The time of the busiest multiprocessor. The blocks that it holds fill each other's waits."""
    config, step, store = tiling.config, _step(tiling), _store(tiling)
    waiting = _slower(step, _LOAD_LATENCY / (config.stages - 1), 2)
    alone, busy = _START_OF_BLOCK + tiling.steps * waiting + store, tiling.steps * step + store
    held = _blocks_held(tiling, card)
    waves, rest = divmod(ceil_div(tiling.tiles * config.parts, card.multiprocessors), held)
    return waves * _slower(alone, held * busy, 3) + bool(rest) * _slower(alone, rest * busy, 3)


def _step(tiling: Tiling) -> float:
    config, itemsize = tiling.config, tiling.itemsize
    # What overhangs is not loaded.
    rows = tiling.rows / ceil_div(tiling.rows, config.rows)
    columns = tiling.filters / tiling.column_tiles
    alignment = math.gcd(tiling.channels * itemsize, LINE)
    astride = 1.9 if alignment < _SECTOR else 1.3 if alignment < LINE else 1
    loads = _LOAD * (rows * astride + columns * tiling.w_parts) * config.depth * itemsize
    further_loads = WIDEST_LOAD / min(alignment, WIDEST_LOAD) - 1
    loads += _NARROW_LOAD * further_loads * config.rows * config.depth * itemsize
    products = config.rows * config.columns * config.depth
    return _STEP + loads + _SPLIT_PRODUCT * tiling.splits * products


def _store(tiling: Tiling) -> float:
    config = tiling.config
    itemsize = 4 if config.parts > 1 else tiling.itemsize
    halvings = math.log2(_SECTOR / math.gcd(tiling.filters * itemsize, _SECTOR))
    return _STORE * config.rows * config.columns * itemsize * (1 + 0.15 * halvings)


def _blocks_held(tiling: Tiling, card: Card) -> int:
    config, threads = tiling.config, 32 * tiling.config.warps
    addresses = (config.rows + config.columns) * config.depth // (4 * threads) * tiling.w_parts**2
    registers = min(tiling.accumulators + addresses + 24, tiling.most_registers or 255)
    return max(
        1, min(card.shared_bytes // tiling.shared_bytes, _REGISTERS // (registers * threads))
    )


def _slower(first: float, second: float, sharpness: int) -> float:
    """The time of two things that overlap, but not perfectly."""
    return (first**sharpness + second**sharpness) ** (1 / sharpness)

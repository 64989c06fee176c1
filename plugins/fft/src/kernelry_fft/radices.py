"""The butterflies that kernels have, and the cheapest way to make a length of them."""

import functools
import math

from kernelry.runtime.target import Target

LENGTHS = (
    *(1, 2, 3, 4, 5, 6, 8, 10, 12, 16, 18, 20, 24, 30, 32, 36, 40, 48, 60, 64, 72, 80, 96),
    *(120, 128, 144, 160, 192, 256, 320, 384, 512),
)
"""Those that few passes serve."""

TWIST, TRANSPOSE = 1, 0
"""The stages that are no butterflies. In a schedule, they stand in the place of a radix."""

# For each complex vector in a pass.
_CYCLES = {2: 2.2, 3: 2.3, 4: 2.4, 5: 3.0, 6: 3.1, 8: 3.5, 10: 4.3, 12: 4.4, 16: 5.5}
_WAYS = 8
_SETS = 32  # complex vectors after which the sets of L1 repeat


def radices(target: Target) -> tuple[int, ...]:
    """A butterfly keeps two registers for each of its points."""
    return tuple(radix for radix in _CYCLES if 2 * radix <= target.registers)


def product_tile(target: Target) -> tuple[int, int]:
    """The rows and columns of complex sums that a product keeps in registers."""
    return (3, 4) if target.registers == 32 else (2, 2)


def factorise(length: int, step: int, target: Target) -> tuple[float, tuple[int, ...]]:
    """The cycles for each complex vector, and the radices, if the points are `step` apart."""
    return _factorise(length, math.gcd(step, _SETS), target.registers // 2)


@functools.cache
def _factorise(length: int, step: int, largest: int) -> tuple[float, tuple[int, ...]]:
    ways = []
    for radix in (radix for radix in _CYCLES if radix <= largest and length % radix == 0):
        cycles, rest = _factorise(length // radix, step, largest)
        crowded = radix > _WAYS and length // radix * step % _SETS == 0
        ways.append((cycles + _CYCLES[radix] * (2 if crowded else 1), (radix, *rest)))
    return min(ways, default=(0.0, ()))

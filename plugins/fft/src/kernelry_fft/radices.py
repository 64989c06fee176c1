"""The butterflies that kernels have, and the cheapest way to make a length of them."""

import functools

from kernelry.runtime.target import Target

LENGTHS = (
    *(1, 2, 3, 4, 5, 6, 8, 10, 12, 16, 18, 20, 24, 30, 32, 36, 40, 48, 60, 64, 72, 80, 96),
    *(120, 128, 144, 160, 192, 256, 320, 384, 512),
)
"""Those that few passes serve."""

TWIST, TRANSPOSE = 1, 0
"""The stages that are no butterflies. In a schedule, they stand in the place of a radix."""

# For each complex vector in a pass. Larger butterflies gain nothing: they wait for registers.
_CYCLES = {2: 2.5, 3: 3.0, 4: 2.9, 5: 3.8, 6: 3.8, 8: 4.0, 10: 4.7}


def radices(target: Target) -> tuple[int, ...]:
    """A butterfly keeps two registers for each of its points."""
    return tuple(radix for radix in _CYCLES if 2 * radix <= target.registers)


def product_tile(target: Target) -> tuple[int, int]:
    """The rows and columns of complex sums that a product keeps in registers."""
    return (3, 4) if target.registers == 32 else (2, 2)


@functools.cache
def factorise(length: int, target: Target) -> tuple[float, tuple[int, ...]]:
    """The cycles for each complex vector, and the radices."""
    ways = []
    for radix in (radix for radix in radices(target) if length % radix == 0):
        cycles, rest = factorise(length // radix, target)
        ways.append((cycles + _CYCLES[radix], (radix, *rest)))
    return min(ways, default=(0.0, ()))

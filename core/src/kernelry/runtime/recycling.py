"""Memory for large results, which is used again once they are gone.

The C library gives such memory back at once, and the system's clearing it for the next result takes
as long as a whole pass over it.
"""

import contextlib
import mmap
import weakref

import numpy as np

from kernelry.runtime.workspace import HUGE_PAGE, round_up

WORTH_RECYCLING = 8 << 20
_MOST_KEPT = 512 << 20

_MOST_HELD = 64 << 20
"""The system may take the rest when it is short of memory, at a price of 15 % of their next use."""

_spare: list[mmap.mmap] = []  # No lock: a result can die anywhere, also inside these functions.


def recycled_bytes(size: int) -> np.ndarray:
    size = round_up(size, HUGE_PAGE)
    block = next((b for b in _spare[::-1] if len(b) == size and _claim(b)), None) or _new(size)
    array = np.frombuffer(block, np.uint8)  # Every view of it keeps it alive.
    weakref.finalize(array, _keep, block).atexit = False
    return array


def _claim(block: mmap.mmap) -> bool:
    try:
        _spare.remove(block)
    except ValueError:  # Another thread was quicker.
        return False
    return True


def _spare_bytes() -> int:
    return sum(map(len, _spare[:]))


def _trim(most: int) -> None:
    with contextlib.suppress(IndexError):
        while _spare_bytes() > most:
            _spare.pop(0)


def _new(size: int) -> mmap.mmap:
    _trim(_spare_bytes() - size)  # So the peak is no higher than without spare blocks.
    try:
        block = mmap.mmap(-1, size, mmap.MAP_PRIVATE)
    except OSError as error:
        raise MemoryError(f"no room for a result of {size:,} bytes") from error
    _advise(block, "MADV_HUGEPAGE")
    return block


def _keep(block: mmap.mmap) -> None:
    if len(block) <= _MOST_KEPT:
        if _spare_bytes() + len(block) > _MOST_HELD:
            _advise(block, "MADV_FREE")
        _spare.append(block)
        _trim(_MOST_KEPT)


def _advise(block: mmap.mmap, advice: str) -> None:
    with contextlib.suppress(AttributeError, OSError):  # Not every system knows each.
        block.madvise(getattr(mmap, advice))

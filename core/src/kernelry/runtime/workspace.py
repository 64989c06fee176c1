"""Aligned memory, and the scratch space that one run after another reuses."""

import ctypes

import numpy as np

ALIGNMENT = 64
_ADDRESS_OFFSET = object.__basicsize__
"""Where a NumPy array keeps its data's address. NumPy's C interface fixes that."""

HUGE_PAGE = 2 << 20
_MOST_KEPT = 256 << 20


def round_up(size: int, unit: int) -> int:
    return -(-size // unit) * unit


def address_of(array: np.ndarray) -> int:
    return ctypes.c_int64.from_address(id(array) + _ADDRESS_OFFSET).value  # NumPy's ways take 1 µs.


def aligned_bytes(size: int, alignment: int = ALIGNMENT) -> np.ndarray:
    """NumPy's own arrays start anywhere, and a vector across two cache lines costs double."""
    raw = np.empty(size + alignment, np.uint8)
    start = -address_of(raw) % alignment
    return raw[start : start + size]


class Workspace:
    """Scratch space for one run at a time. Its first word is zero between runs."""

    __slots__ = ("address", "memory", "size")

    def __init__(self, size: int) -> None:
        # On whole huge pages, which NumPy asks for, cache blocks do not collide in L2 by chance.
        self.size = round_up(size, HUGE_PAGE)
        self.memory = aligned_bytes(self.size, HUGE_PAGE)
        self.memory[:ALIGNMENT] = 0
        self.address = address_of(self.memory)


_spare: list[Workspace] = []  # No more than the runs that were ever under way together.


def borrow(size: int) -> Workspace:
    try:
        workspace = _spare.pop()
    except IndexError:
        return Workspace(size)
    return workspace if workspace.size >= size else Workspace(size)


def give_back(workspace: Workspace) -> None:
    if workspace.size <= _MOST_KEPT:
        _spare.append(workspace)

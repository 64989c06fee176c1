"""Arrays that lie flush against unreadable pages, so that one element too far is a crash."""

import ctypes
import mmap
from typing import Literal

import numpy as np

from kernelry.problems import Tensor
from kernelry.runtime.workspace import address_of, round_up

Edge = Literal["start", "end"]

NAN_BYTE = 0xFF  # These make a NaN of every floating-point type.
_FENCE = 1 << 20  # Wide, since a stray access may be whole rows away. It takes no memory.
_NO_ACCESS = 0

_libc = ctypes.CDLL(None, use_errno=True)
_libc.mprotect.argtypes = ctypes.c_void_p, ctypes.c_size_t, ctypes.c_int


def fenced(values: np.ndarray, tensor: Tensor, edge: Edge) -> np.ndarray:
    """The values, laid out as `tensor` says, with that edge against a fence."""
    room = round_up(tensor.span_bytes, mmap.PAGESIZE)
    memory = np.frombuffer(mmap.mmap(-1, room + 2 * _FENCE, mmap.MAP_PRIVATE), np.uint8)
    for offset in 0, _FENCE + room:
        if _libc.mprotect(address_of(memory) + offset, _FENCE, _NO_ACCESS):
            raise OSError(ctypes.get_errno(), "mprotect failed")
    start = _FENCE + (room - tensor.span_bytes if edge == "end" else 0)
    memory[_FENCE : _FENCE + room] = NAN_BYTE
    array = tensor.within(memory, start)
    array[...] = values
    return array


def surroundings_changed(array: np.ndarray) -> bool:
    """Whether anything was written around or between the elements of a fenced array."""
    assert array.base is not None
    memory = array.base[_FENCE:-_FENCE].copy()
    first = address_of(array) - address_of(array.base) - _FENCE
    bytewise = (*array.shape, array.itemsize), np.uint8, memory, first, (*array.strides, 1)
    np.ndarray(*bytewise)[...] = NAN_BYTE
    return bool((memory != NAN_BYTE).any())

"""Arrays that lie flush against unreadable pages, so that one element too far is a crash."""

import ctypes
import mmap
from typing import Literal

import numpy as np

from kernelry.problems import Tensor
from kernelry.problems.tensor import numpy_dtype
from kernelry.runtime.workspace import address_of, round_up

Edge = Literal["start", "end"]

_FENCE = 1 << 20  # Wide, since a stray access may be whole rows away. It takes no memory.
_NO_ACCESS = 0

_libc = ctypes.CDLL(None, use_errno=True)
_libc.mprotect.argtypes = ctypes.c_void_p, ctypes.c_size_t, ctypes.c_int


def fenced(values: np.ndarray, tensor: Tensor, edge: Edge) -> np.ndarray:
    """The values, laid out as the dense `tensor` says, with that edge against a fence."""
    room = round_up(tensor.nbytes, mmap.PAGESIZE)
    memory = np.frombuffer(mmap.mmap(-1, room + 2 * _FENCE, mmap.MAP_PRIVATE), np.uint8)
    for offset in 0, _FENCE + room:
        if _libc.mprotect(address_of(memory) + offset, _FENCE, _NO_ACCESS):
            raise OSError(ctypes.get_errno(), "mprotect failed")
    start = _FENCE + (room - tensor.nbytes if edge == "end" else 0)
    array = np.ndarray(tensor.shape, numpy_dtype(tensor.dtype), memory, start, tensor.byte_strides)
    array[...] = values
    return array

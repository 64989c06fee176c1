"""Kernels that Python calls as its own built-in functions, which is five times quicker than ctypes.

They carry what each call must do, so that a small call costs no more than PyTorch's.
"""

import ctypes
import functools
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy._core._multiarray_umath import _ARRAY_API

from kernelry.runtime import machine_code
from kernelry.runtime.machine_code import Build
from kernelry.runtime.pool import RUN
from kernelry.solvers import Kernel

_KEYED = np.ndarray, tuple, list, dict, str, int, float, bool, type(None)
_KINDS = tuple(kind.__name__ for kind in _KEYED)
KEY = Build(Kernel("kernelry.runtime.key_kernel:key_kernel", {"kinds": _KINDS}))
FREE = Build(Kernel("kernelry.runtime.overlap_kernel:free_kernel"))
ALLOCATE = Build(Kernel("kernelry.runtime.result_kernel:allocate_kernel"))
APPLY = Build(Kernel("kernelry.runtime.result_kernel:apply_kernel"))

_FASTCALL = 0x80


class _Definition(ctypes.Structure):
    _fields_ = (
        ("name", ctypes.c_char_p),
        ("function", ctypes.c_void_p),
        ("flags", ctypes.c_int),
        ("doc", ctypes.c_char_p),
    )


def _builtin(name: bytes, build: Build, first: Any = None) -> Any:
    """The kernel gets `first`, the address of the arguments and their number."""
    definition = machine_code.immortal(_Definition(name, machine_code.address(build), _FASTCALL))
    kind = ctypes.PYFUNCTYPE(ctypes.py_object, ctypes.c_void_p, ctypes.py_object, ctypes.c_void_p)
    return kind(("PyCFunction_NewEx", ctypes.pythonapi))(ctypes.addressof(definition), first, None)


class _Natives:
    @functools.cached_property
    def run(self) -> Callable[..., int]:
        """`run(program, workspace, ..., arrays)` releases the GIL. Workspace 0 is the stack."""
        return _builtin(b"run", RUN)

    @functools.cached_property
    def key(self) -> Callable[..., bytes | None]:
        """`key(arrays, out, *options)`: bytes that tell the shapes, strides and types of the
        first two and the values of the rest. None if they are long, or hold other types."""
        return _builtin(b"key", KEY, (*_KEYED, None))

    @functools.cached_property
    def is_free(self) -> Callable[..., bool]:
        """`Device.is_free` for NumPy's arrays."""
        return _builtin(b"is_free", FREE)

    @functools.cached_property
    def allocate(self) -> Callable[[np.dtype[Any], np.ndarray], np.ndarray]:
        """`allocate(dtype, [length, first, rank, *shape, *byte_strides])`. With a length, the array
        starts `first` bytes after the first aligned address among so many elements."""
        return _builtin(b"allocate", ALLOCATE, _ARRAY_API)

    @functools.cached_property
    def apply(self) -> Callable[..., Any]:
        """`apply(allocate, program, arrays, ...)` runs the program on a new result and the dict's
        values, and returns that result."""
        return _builtin(b"apply", APPLY)


natives = _Natives()

"""Whether a processor has instructions for narrow types, and how quick they are."""

import ctypes
import functools
import math
import os
import sys

from kernelry.planning.costs import ceil_div, cpu_of
from kernelry.runtime.target import Target
from kernelry.solvers import Context, Refusal, Verdict

SIDE = 16
"""The rows of a register of the matrix unit, and the words in each."""

_ARCH_PRCTL, _REQUEST_PERMISSION, _TILE_DATA = 158, 0x1023, 18


def has_dot_product(word: str, context: Context) -> Verdict:
    """For a kind of word of `simd.dots`."""
    target = cpu_of(context).target
    if word == "bfloat16":
        return _has("avx512bf16", "AVX-512 BF16", context)
    if word == "uint8":
        return _has("avx512vnni" if target.has_masks else "avxvnni", "VNNI", context)
    return True


def has_matrix_unit(word: str, context: Context) -> Verdict:
    """If so, this process, its threads and its forks may use it from now on."""
    feature = "amx-bf16" if word == "bfloat16" else "amx-int8"
    return _has(feature, feature.upper(), context) and _permission()


def dot_cycles(word: str, target: Target) -> float:
    """The time of a `simd.dots.dot`, in multiply-adds of floats."""
    if word == "int16":
        return 1.15 if target.cpu.startswith("znver") else 1.6
    return 3 if word == "bfloat16" and not target.cpu.startswith("znver") else 1


def matrix_cycles(rows: int, columns: int, words: float) -> float:
    """For a product on the matrix unit, with taking out its sums."""
    registers = ceil_div(rows, SIDE) * ceil_div(columns, SIDE)
    return registers * (24 * math.ceil(words / SIDE) + 70) + 300


def _has(feature: str, title: str, context: Context) -> Verdict:
    target = cpu_of(context).target
    return target.has(feature) or Refusal(f"needs a processor with {title}, got {target.cpu}")


@functools.cache
def _permission() -> Verdict:
    """Linux hands out the unit's registers on request, since they enlarge every signal's frame."""
    if sys.platform != "linux":
        return Refusal(f"needs Linux to use AMX, got {sys.platform}")
    request = map(ctypes.c_long, (_ARCH_PRCTL, _REQUEST_PERMISSION, _TILE_DATA))
    if ctypes.CDLL(None, use_errno=True).syscall(*request):
        return Refusal(
            f"needs the system's leave to use AMX, got: {os.strerror(ctypes.get_errno())}"
        )
    return True

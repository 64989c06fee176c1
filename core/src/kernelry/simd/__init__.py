"""The kernel writer's kit. It imports Numba, so only kernel modules import it.

A kernel is a function `(arguments, task, thread)` that Numba compiles. It may call `@staged`
functions: they run in Python while the kernel is compiled, on `Value`s and `Pointer`s that stand
for registers, and each operation on those becomes an instruction. Python's own loops and branches
therefore unroll and specialise, while `loop`, `when` and `branch` happen at run time.
"""

from kernelry.simd.activations import activate, activation_gradient
from kernelry.simd.control import Variable, branch, loop, loop_while, when
from kernelry.simd.emitter import target
from kernelry.simd.memory import Pointer, lane_masks, stack
from kernelry.simd.staging import KernelFunction, outlined, staged
from kernelry.simd.tile import Tile, row_tiles
from kernelry.simd.values import Value, constant, fma, iota, maximum, minimum, select, splat

__all__ = [
    "KernelFunction",
    "Pointer",
    "Tile",
    "Value",
    "Variable",
    "activate",
    "activation_gradient",
    "branch",
    "constant",
    "fma",
    "iota",
    "lane_masks",
    "loop",
    "loop_while",
    "maximum",
    "minimum",
    "outlined",
    "row_tiles",
    "select",
    "splat",
    "stack",
    "staged",
    "target",
    "when",
]

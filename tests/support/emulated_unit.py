"""AMX in ordinary instructions, so that the kernels around it can be tested on any processor."""

import contextlib
import operator
import pkgutil

import attrs

from kernelry.runtime.machine_code import Build
from kernelry.runtime.target import current_target
from kernelry.simd import loop, stack
from kernelry.simd.emitter import builder
from kernelry.simd.matrix import SIDE, MatrixUnit
from kernelry.solvers import Kernel, Solution


def _values(words, word, signed):
    if word == "bfloat16":
        return [(words << 16).view("float32"), (words & -0x1_0000).view("float32")]
    return [(words << 24 - 8 * at) >> 24 if signed else words >> 8 * at & 0xFF for at in range(4)]


class EmulatedUnit(MatrixUnit):
    """It touches the same memory as the real one."""

    def __init__(self):
        self._registers = {}

    def claimed(self):
        return contextlib.nullcontext()

    def _row(self, register, row):
        function = builder().function.name
        if function not in self._registers:
            self._registers[function] = stack(8 * SIDE * SIDE, "int32")
        return self._registers[function] + (register * SIDE + row) * SIDE

    def clear(self, register):
        for row in loop(SIDE):
            self._row(register, row).store(self._row(register, row).load(lanes=SIDE).like(0))

    def load(self, register, rows, pitch):
        for row in loop(SIDE):
            self._row(register, row).store((rows.view("int32") + row * pitch).load(lanes=SIDE))

    def store(self, register, rows, pitch):
        for row in loop(SIDE):
            (rows.view("int32") + row * pitch).store(self._row(register, row).load(lanes=SIDE))

    def multiply(self, word, sums, left, right):
        for row in loop(SIDE):
            total = self._row(sums, row).view("float32" if word == "bfloat16" else "int32")
            for k in loop(SIDE):
                factors = _values(self._row(left, row)[k], word, signed=False)
                vectors = _values(self._row(right, k).load(lanes=SIDE), word, signed=True)
                total.store(sum(map(operator.mul, factors, vectors), total.load(lanes=SIDE)))


def kernel(target, *, real, key, **options):
    """With the real kernel's `key` among the options, the cache notices changes in its source."""
    return pkgutil.resolve_name(real)(target, unit=EmulatedUnit(), **options)


def emulated(solution):
    """The solution with its kernels for the matrix unit on the emulation."""

    def replaced(step):
        real = step.kernel
        if "matrix_kernel" not in real.factory:
            return step
        options = {
            "real": real.factory,
            "key": Build.of(step).key(current_target()),
            **dict(real.options),
        }
        return attrs.evolve(step, kernel=Kernel(f"{__name__}:kernel", options, real.dtype))

    return Solution(map(replaced, solution.steps), solution.prepare)

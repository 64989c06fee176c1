"""The micro-kernel on Intel's matrix unit (AMX), whose eight registers hold 16 x 16 words each.

Only `planning.instructions` can tell whether a process may use it.
"""

import contextlib
from collections.abc import Callable, Iterator

from llvmlite import ir

from kernelry.simd.control import loop
from kernelry.simd.emitter import builder, call_named
from kernelry.simd.memory import BYTES, Pointer, stack
from kernelry.simd.values import Value, as_value

SIDE = 16

_PRODUCTS = {"bfloat16": "tdpbf16ps", "uint8": "tdpbusd"}
_LEFT, _RIGHT = 4, 6  # The first of two registers for each factor; those below hold sums.
# Sixteen words: the palette, then for each register its bytes in a row, and its rows.
_SHAPES = [1, 0, 0, 0, *[0x0040_0040] * 4, 0, 0, 0, 0, *[0x1010_1010] * 2, 0, 0]


def _instruction(name: str, *operands: int | Value | Pointer) -> None:
    """Python's ints name registers."""

    def lowered(operand: int | Value | Pointer) -> ir.Value:
        if isinstance(operand, int):
            return ir.IntType(8)(operand)
        return builder().bitcast(operand.ir, BYTES) if isinstance(operand, Pointer) else operand.ir

    call_named(f"llvm.x86.{name}", ir.VoidType(), *map(lowered, operands))


class MatrixUnit:
    """The instructions. Rows in memory are `pitch` words apart, and all 16 are touched."""

    @contextlib.contextmanager
    def claimed(self) -> Iterator[None]:
        """Other libraries use the unit on the same threads, so each task sets it up, and leaves
        it as a new thread has it. That also spares the system saving 8 KiB at each switch."""
        shapes = stack(len(_SHAPES), "int32")
        for at, word in enumerate(_SHAPES):
            shapes[at] = word
        _instruction("ldtilecfg", shapes)
        yield
        _instruction("tilerelease")

    def clear(self, register: int) -> None:
        _instruction("tilezero", register)

    def load(self, register: int, rows: Pointer, pitch: Value | int) -> None:
        _instruction("tileloadd64", register, rows, as_value(4 * pitch))

    def store(self, register: int, rows: Pointer, pitch: Value | int) -> None:
        _instruction("tilestored64", register, rows, as_value(4 * pitch))

    def multiply(self, word: str, sums: int, left: int, right: int) -> None:
        _instruction(_PRODUCTS[word], sums, left, right)


HARDWARE = MatrixUnit()
"""Kernels take the unit as an option, so that tests can emulate it."""


class MatrixTile:
    """Sums for C = A B, in one or two registers each way. A and B are made of `dots`' words."""

    def __init__(self, unit: MatrixUnit, word: str, down: int, across: int) -> None:
        self._unit, self._word, self._across = unit, word, across
        self._cells = [(i, j) for i in range(down) for j in range(across)]

    def clear(self) -> None:
        for register in range(len(self._cells)):
            self._unit.clear(register)

    def load(self, sums: Pointer, pitch: Value | int) -> None:
        for register, (i, j) in enumerate(self._cells):
            self._unit.load(register, sums + SIDE * (i * pitch + j), pitch)

    def store(self, sums: Pointer, pitch: Value | int) -> None:
        for register, (i, j) in enumerate(self._cells):
            self._unit.store(register, sums + SIDE * (i * pitch + j), pitch)

    def add_products(
        self,
        rows: Pointer,
        row_pitch: Value | int,
        panel: Pointer,
        panel_pitch: Value | int,
        depth: Value | int,
        meanwhile: Callable[[Value], None] | None = None,
    ) -> None:
        """Add rows of A times a panel of B. The depth is a multiple of `SIDE`.

        The vector units are idle during this, and can do some other work `meanwhile(k)`.
        """
        for k in loop(0, depth, SIDE):
            for register, (i, j) in enumerate(self._cells):
                if j == 0:
                    self._unit.load(_LEFT + i, rows + (SIDE * i * row_pitch + k), row_pitch)
                if i == 0:
                    self._unit.load(_RIGHT + j, panel + (k * panel_pitch + SIDE * j), panel_pitch)
                self._unit.multiply(self._word, register, _LEFT + i, _RIGHT + j)
            if meanwhile:
                meanwhile(k)

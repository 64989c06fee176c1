"""The solver contract: everything that a plugin's entry module needs, and nothing heavy."""

from kernelry.solvers.buffers import Buffer, counters, operands, packed, private, shared, table
from kernelry.solvers.context import Context
from kernelry.solvers.hookspecs import DeviceKind, Notation, hookimpl
from kernelry.solvers.refusal import Refusal, Verdict, require
from kernelry.solvers.solution import Kernel, NativeStep, PythonStep, Solution

__all__ = [
    "Buffer",
    "Context",
    "DeviceKind",
    "Kernel",
    "NativeStep",
    "Notation",
    "PythonStep",
    "Refusal",
    "Solution",
    "Verdict",
    "counters",
    "hookimpl",
    "operands",
    "packed",
    "private",
    "require",
    "shared",
    "table",
]

"""Where staged code puts its instructions, and for which target."""

import contextlib
from collections.abc import Iterator
from contextvars import ContextVar
from typing import Any

from llvmlite import ir
from numba.core import cgutils

from kernelry.runtime.target import Target

BUILDER: ContextVar[ir.IRBuilder] = ContextVar("builder")
TARGET: ContextVar[Target] = ContextVar("target")

builder, target = BUILDER.get, TARGET.get

TYPES = {
    "bool": ir.IntType(1),
    "int8": ir.IntType(8),
    "int16": ir.IntType(16),
    "int32": ir.IntType(32),
    "int64": ir.IntType(64),
    "float16": ir.HalfType(),
    "float32": ir.FloatType(),
    "float64": ir.DoubleType(),
}


@contextlib.contextmanager
def setting(variable: ContextVar[Any], value: Any) -> Iterator[None]:
    token = variable.set(value)
    try:
        yield
    finally:
        variable.reset(token)


def suffix(kind: ir.Type) -> str:
    """A type as the names of LLVM's intrinsics spell it."""
    if isinstance(kind, ir.VectorType):
        return f"v{kind.count}{suffix(kind.element)}"
    return "p0" if isinstance(kind, ir.PointerType) else kind.intrinsic_name


def call_named(name: str, result: ir.Type, *operands: ir.Value) -> ir.Value:
    """Call one of LLVM's intrinsics, or a function of the C library."""
    kind = ir.FunctionType(result, [operand.type for operand in operands])
    return builder().call(cgutils.get_or_insert_function(builder().module, kind, name), operands)

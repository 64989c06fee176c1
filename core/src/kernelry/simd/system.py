"""What staged code can ask of the processor and the operating system."""

import contextlib
from collections.abc import Iterator

from llvmlite import ir

from kernelry.simd.emitter import TYPES, builder, call_named, target
from kernelry.simd.memory import BYTES, stack
from kernelry.simd.values import Operand, Value, as_value

_X86_FLUSH_AND_READ_AS_ZERO = 0x8040
_ARM_FLUSH = 1 << 24


def call(address: Value, *words: Operand) -> Value:
    """Call a native function of integers."""
    kind = ir.FunctionType(TYPES["int64"], [TYPES["int64"]] * len(words))
    function = builder().inttoptr(address.ir, kind.as_pointer())
    return Value(builder().call(function, [as_value(word).ir for word in words]))


def call_python(name: str, *words: Operand) -> Value:
    """Call a function of Python's C interface, which only a thread that has the GIL may."""
    return Value(call_named(name, TYPES["int64"], *(as_value(word).ir for word in words)))


def yield_core() -> None:
    """Unlike a `pause`, this is portable, and leaves the core to a thread that has work."""
    call_named("sched_yield", TYPES["int32"])


@contextlib.contextmanager
def subnormals_as_zero(wanted: Value) -> Iterator[None]:
    """If `wanted` is 1: some processors are a hundred times slower on them. It ends here."""
    if target().is_x86:
        modes = stack(2, "int32")
        old, new = (builder().bitcast((modes + at).ir, BYTES) for at in (0, 1))
        call_named("llvm.x86.sse.stmxcsr", ir.VoidType(), old)
        modes[1] = modes[0] | wanted.to("int32") * _X86_FLUSH_AND_READ_AS_ZERO
        call_named("llvm.x86.sse.ldmxcsr", ir.VoidType(), new)
        yield
        call_named("llvm.x86.sse.ldmxcsr", ir.VoidType(), old)
    elif target().triple.startswith(("aarch64", "arm64")):
        mode = Value(call_named("llvm.aarch64.get.fpcr", TYPES["int64"]))
        call_named("llvm.aarch64.set.fpcr", ir.VoidType(), (mode | wanted * _ARM_FLUSH).ir)
        yield
        call_named("llvm.aarch64.set.fpcr", ir.VoidType(), mode.ir)
    else:
        yield

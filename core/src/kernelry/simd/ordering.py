"""Keeps LLVM from rearranging a hot loop."""

from llvmlite import ir

from kernelry.simd.emitter import builder, call_named


def keep_order() -> None:
    """No instruction is scheduled across this point, and none is emitted for it.

    LLVM likes to start all of a loop's loads first, even if sums must then leave their registers.
    It moves nothing across a label, which is all that this annotation comes to.
    """
    call_named("llvm.codeview.annotation", ir.VoidType(), builder().module.add_metadata([]))

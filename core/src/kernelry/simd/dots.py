"""Products of words: 32-bit lanes that each hold several narrow values, whose products are summed.

A kind of word is named after the left side's values. "int16" pairs work on any processor; "uint8"
times int8 needs VNNI, and "bfloat16" pairs need AVX-512 BF16. No integer sum saturates.
"""

from llvmlite import ir

from kernelry.simd.emitter import builder, call_named, target
from kernelry.simd.values import Value

FOLDS = {"int16": 2, "uint8": 4, "bfloat16": 2}
"""The values in each kind of word."""

_PAIR_SUMS = {4: "sse2.pmadd.wd", 8: "avx2.pmadd.wd", 16: "avx512.pmaddw.d.512"}


class _Bfloat16(ir.Type):
    """LLVM has this type, and llvmlite has not."""

    def _to_string(self) -> str:
        return "bfloat"


_BFLOAT16 = _Bfloat16()


def _bfloat16_pairs(words: Value) -> ir.Value:
    return builder().bitcast(words.ir, ir.VectorType(_BFLOAT16, 2 * words.ir.type.count))


def _pair_sums(a: Value, b: Value) -> Value:
    if not target().is_x86:
        return (a >> 16) * (b >> 16) + ((a << 16) >> 16) * ((b << 16) >> 16)
    halves = (words.view("int16").ir for words in (a, b))
    return Value(call_named(f"llvm.x86.{_PAIR_SUMS[a.ir.type.count]}", a.ir.type, *halves))


def dot(kind: str, total: Value, a: Value, b: Value) -> Value:
    """`total` plus, in each lane, the products of the values in two int32 vectors of words."""
    if kind == "int16":
        return total + _pair_sums(a, b)
    if kind == "uint8":
        name, operands = "avx512.vpdpbusd", [a.ir, b.ir]
    else:
        name, operands = "avx512bf16.dpbf16ps", [_bfloat16_pairs(a), _bfloat16_pairs(b)]
    bits = 32 * total.ir.type.count
    return Value(call_named(f"llvm.x86.{name}.{bits}", total.ir.type, total.ir, *operands))


def round_to_bfloat16(values: Value) -> Value:
    """The bits of 16 or 32 float32 values, by one instruction of AVX-512 BF16."""
    lanes = values.ir.type.count
    parts = [values.shuffle(range(start, start + 16)).ir for start in range(lanes - 16, -1, -16)]
    name = f"llvm.x86.avx512bf16.{'cvtneps2bf16' if lanes == 16 else 'cvtne2ps2bf16'}.512"
    rounded = call_named(name, ir.VectorType(_BFLOAT16, lanes), *parts)
    return Value(builder().bitcast(rounded, ir.VectorType(ir.IntType(16), lanes)))

"""Picks lanes in an order that is known only at run time."""

from collections.abc import Sequence

from kernelry.simd.emitter import TYPES, builder, call_named, target
from kernelry.simd.values import Value, select

_OF_ONE = {"int32": "avx512.permvar.si.512", "int64": "avx512.permvar.di.512"}
_OF_TWO = {"int32": "avx512.vpermi2var.d.512", "int64": "avx512.vpermi2var.q.512"}


def permute(vectors: Sequence[Value], order: Value) -> Value:
    """The lanes that `order` names, of one or two whole vectors; the second's follow the first's.

    `order` has ints as wide as their elements. Of each, only the bits that can name a lane count.
    """
    parts = [vector.view(order.dtype) for vector in vectors]
    if len(parts) == 1:
        picked = _of_one(parts[0], order)
    elif target().has_masks:
        picked = _instruction(_OF_TWO[order.dtype], parts[0], order, parts[1])
    else:
        low, high = (_of_one(part, order) for part in parts)
        picked = select((order & order.ir.type.count) == 0, low, high)
    return picked.view(vectors[0].dtype)


def _of_one(vector: Value, order: Value) -> Value:
    if target().has_masks:
        return _instruction(_OF_ONE[order.dtype], vector, order)
    if target().has("avx2"):
        halves = order if order.dtype == "int32" else (order << 1) + (order << 33) + (1 << 32)
        picked = _instruction("avx2.permd", vector.view("int32"), halves.view("int32"))
        return picked.view(order.dtype)
    lanes, result = order.ir.type.count, vector.ir
    for lane in map(TYPES["int32"], range(lanes)):
        at = builder().extract_element((order & (lanes - 1)).ir, lane)
        result = builder().insert_element(result, builder().extract_element(vector.ir, at), lane)
    return Value(result)


def _instruction(name: str, *operands: Value) -> Value:
    return Value(call_named(f"llvm.x86.{name}", operands[0].ir.type, *(o.ir for o in operands)))

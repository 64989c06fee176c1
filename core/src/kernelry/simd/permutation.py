"""Rearranges a vector in an order that is known only at run time.

LLVM has no portable form of this that it reliably turns into the processor's one instruction.
"""

from kernelry.simd.emitter import call_named, target
from kernelry.simd.memory import stack
from kernelry.simd.values import Value, iota, select

_SUFFIXES = {"int16": "hi", "int32": "si", "int64": "di"}


def permute(vector: Value, places: Value) -> Value:
    """The lanes that `places` names: ints as wide as the vector's elements, which fill a register.

    Each place must be below the number of lanes.
    """
    return _permute_bits(vector.view(places.dtype), places).view(vector.dtype)


def _permute_bits(bits: Value, places: Value) -> Value:
    machine, lanes = target(), places.ir.type.count
    if machine.has_masks:
        return _call(f"x86.avx512.permvar.{_SUFFIXES[places.dtype]}.512", bits, places)
    if machine.has("avx2") and places.dtype != "int16":
        return _call("x86.avx2.permd", bits.view("int32"), _finer(places, "int32"))
    if machine.has("avx2"):  # Bytes move only within each half of a register.
        low, high = (bits.view("int8").shuffle([*range(at, at + 16)] * 2) for at in (0, 16))
        order = _finer(places, "int8")
        return select(order < 16, *(_call("x86.avx2.pshuf.b", h, order) for h in (low, high)))
    if machine.has("sse4.2") or machine.has("neon"):
        name = "x86.ssse3.pshuf.b.128" if machine.is_x86 else "aarch64.neon.tbl1.v16i8"
        return _call(name, bits.view("int8"), _finer(places, "int8"))
    room = stack(2 * lanes, places.dtype)
    room.store_all([bits, places])
    for lane in range(lanes, 2 * lanes):
        room[lane] = room[room[lane].to("int64")]
    return (room + lanes).load()


def _call(name: str, vector: Value, places: Value) -> Value:
    return Value(call_named(f"llvm.{name}", vector.ir.type, vector.ir, places.ir))


def _finer(places: Value, dtype: str) -> Value:
    """The same order, for the narrower parts of each element."""
    parts = places.view(dtype)
    lanes = parts.ir.type.count
    count = lanes // places.ir.type.count
    lowest = parts.shuffle([lane - lane % count for lane in range(lanes)])
    return lowest * count + (iota(dtype, lanes) & (count - 1))

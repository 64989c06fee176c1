"""Raw memory in staged code. Offsets count elements, in 64 bits, and nothing is checked."""

from collections.abc import Iterable, Iterator

from llvmlite import ir
from numba.core import cgutils

from kernelry.problems.tensor import numpy_dtype
from kernelry.simd import halves
from kernelry.simd.control import Variable, branch, loop, when
from kernelry.simd.dots import round_to_bfloat16
from kernelry.simd.emitter import TYPES, builder, call_named, suffix, target
from kernelry.simd.values import (
    Operand,
    Value,
    as_value,
    constant,
    iota,
    ir_type,
    lanes_of,
    maximum,
    minimum,
    splat,
)

BYTES = ir.IntType(8).as_pointer()
_I32 = TYPES["int32"]
_AHEAD_BYTES = 2048

WIDENED = {"float16": "float32", "bfloat16": "float32", "int8": "int32", "uint8": "int32"}
"""The types in which narrow ones arrive."""

Mask = Value | None
"""The lanes that are loaded or stored; None is all. The others' memory is not touched."""


class Pointer:
    """`pointer[i]` is a scalar and `pointer.load()` a vector. Narrow types arrive `WIDENED`."""

    __slots__ = ("dtype", "ir")

    def __init__(self, value: ir.Value, dtype: str) -> None:
        self.dtype = dtype
        self.ir = builder().bitcast(value, TYPES[self._stored].as_pointer())

    @classmethod
    def at(cls, address: Value, dtype: str) -> "Pointer":
        return cls(builder().inttoptr(address.ir, BYTES), dtype)

    @property
    def address(self) -> Value:
        return Value(builder().ptrtoint(self.ir, TYPES["int64"]))

    @property
    def _stored(self) -> str:
        if self.dtype == "float16" and target().is_x86 and not target().has("f16c"):
            return "int16"  # LLVM would call functions that are not there.
        return {"bfloat16": "int16", "uint8": "int8"}.get(self.dtype, self.dtype)

    @property
    def lanes(self) -> int:
        """The elements that one vector holds."""
        return lanes_of(WIDENED.get(self.dtype, self.dtype))

    @property
    def itemsize(self) -> int:
        return numpy_dtype(self.dtype).itemsize

    @property
    def line(self) -> int:
        """The elements in a cache line."""
        return 64 // self.itemsize

    def __add__(self, offset: Value | int) -> "Pointer":
        if isinstance(offset, int) and offset == 0:
            return self
        return Pointer(builder().gep(self.ir, [as_value(offset).ir]), self.dtype)

    def __sub__(self, other: "Pointer") -> Value:
        distance = (self.address - other.address).ir
        return Value(builder().sdiv(distance, distance.type(self.itemsize), flags=["exact"]))

    def view(self, dtype: str) -> "Pointer":
        """The same memory as another type."""
        return Pointer(self.ir, dtype)

    def where(self, condition: Value, other: "Pointer") -> "Pointer":
        """This pointer if the condition holds, else the other."""
        return Pointer(builder().select(condition.ir, self.ir, other.ir), self.dtype)

    def _widen(self, stored: ir.Value) -> Value:
        if self.dtype == "bfloat16":
            return (Value(stored).to("int32") << 16).view("float32")
        if self.dtype == "float16" and self._stored == "int16":
            return halves.from_float16_bits(Value(stored))
        value = Value(stored).to(WIDENED.get(self.dtype, self.dtype))
        return value & 0xFF if self.dtype == "uint8" else value

    def _narrow(self, value: Value) -> ir.Value:
        if self.dtype == "float16" and self._stored == "int16":
            return halves.float16_bits(value).ir
        if self.dtype == "float16":
            value = halves.for_rounding(value)
        if self.dtype != "bfloat16":
            return value.to(self._stored).ir
        if value.lanes in (16, 32) and target().has("avx512bf16"):  # It flushes subnormals.
            return round_to_bfloat16(halves.for_rounding(value)).ir
        return halves.bfloat16_bits(value).ir

    def __getitem__(self, offset: Value | int) -> Value:
        return self._widen(builder().load((self + offset).ir, align=1))

    def __setitem__(self, offset: Value | int, value: Operand) -> None:
        builder().store(self._narrow(as_value(value)), (self + offset).ir, align=1)

    def load(self, mask: Mask = None, lanes: int | None = None) -> Value:
        """The vector that starts here. Lanes that are masked off are zero."""
        kind = ir_type(self._stored, (lanes or self.lanes) if mask is None else mask.lanes)
        at = builder().bitcast(self.ir, kind.as_pointer())
        if mask is None:
            return self._widen(builder().load(at, align=1))
        name, loaded = f"llvm.masked.load.{suffix(kind)}.p0", Variable(Value(kind(None)))
        for whole in branch(self._spares(mask)):
            if whole:
                loaded.value = Value(builder().load(at, align=1))
            else:
                loaded.value = Value(call_named(name, kind, at, _I32(1), mask.ir, kind(None)))
        return self._widen(loaded.value.ir)

    def _spares(self, mask: Value) -> Value | bool:
        """Whether the mask has all lanes, if it would cost a branch for each."""
        if target().has_masks or (target().has("avx2") and self.itemsize >= 4):
            return False
        bits = builder().bitcast(mask.ir, ir.IntType(mask.lanes))
        return Value(builder().icmp_signed("==", bits, bits.type(-1)))

    def load_before(self, end: "Pointer", lanes: int) -> Value:
        """Like `load`, but lanes from `end` on get any value. It needs no masks, which most
        processors lack for narrow types."""
        spare = stack(lanes, self._stored).view(self.dtype)
        near = end.address < (self + lanes).address
        with when(near):
            for at in loop(end.address - self.address):
                spare.view("int8")[at] = self.view("int8")[at]
        return spare.where(near, self).load(lanes=lanes)

    def store(self, vector: Value, mask: Mask = None) -> None:
        stored = self._narrow(vector)
        at = builder().bitcast(self.ir, stored.type.as_pointer())
        for whole in branch(mask is None or self._spares(mask)):
            if whole or mask is None:
                builder().store(stored, at, align=1)
            else:
                name = f"llvm.masked.store.{suffix(stored.type)}.p0"
                call_named(name, ir.VoidType(), stored, at, _I32(1), mask.ir)

    def stream(self, vector: Value) -> None:
        """A store that bypasses the caches, to a place that is aligned like a register of these
        elements. Call `finish_streaming` before the task ends."""
        stored, module = self._narrow(vector), builder().module
        at = builder().bitcast(self.ir, stored.type.as_pointer())
        store = builder().store(stored, at, align=target().lanes * self.itemsize)
        store.set_metadata("nontemporal", module.add_metadata([_I32(1)]))

    def load_all(self, count: int, step: Value | int | None = None) -> list[Value]:
        """Whole vectors, one after another or `step` elements apart."""
        return [(self + at * (self.lanes if step is None else step)).load() for at in range(count)]

    def store_all(self, vectors: Iterable[Value], step: Value | int | None = None) -> None:
        for at, vector in enumerate(vectors):
            (self + at * (self.lanes if step is None else step)).store(vector)

    def gather(self, stride: Value | int, mask: Value) -> Value:
        """Like `load`, from elements that are `stride` apart. It is many times slower."""
        kind, count = ir_type(self._stored, mask.lanes), mask.lanes
        addresses = self.address + iota("int64", count) * ((self + stride).address - self.address)
        at = builder().inttoptr(addresses.ir, ir.VectorType(self.ir.type, count))
        name = f"llvm.masked.gather.{suffix(kind)}.v{count}p0"
        return self._widen(call_named(name, kind, at, _I32(1), mask.ir, kind(None)))

    def prefetch(self, level: int = 1) -> None:
        """Start fetching this line into the cache of that level. Any address is harmless."""
        at = builder().bitcast(self.ir, BYTES)
        call_named("llvm.prefetch.p0", ir.VoidType(), at, _I32(0), _I32(4 - level), _I32(1))

    def peek(self) -> Value:
        """The word here, as other threads have left it."""
        return Value(builder().load_atomic(self.ir, "acquire", 8))

    def atomic(self, operation: str, operand: Operand) -> Value:
        """Apply "add", "fadd", "max" or "xchg" to the word here, and return what it was."""
        return Value(builder().atomic_rmw(operation, self.ir, as_value(operand).ir, "seq_cst"))

    def exchange_if(self, expected: Operand, new: Operand) -> Value:
        """Atomically replace the word here if it is as expected, and return whether it was."""
        outcome = builder().cmpxchg(self.ir, as_value(expected).ir, as_value(new).ir, "seq_cst")
        return Value(builder().extract_value(outcome, 1))


def stack(count: int, dtype: str | None = None) -> Pointer:
    """Aligned room for a few elements, until the kernel returns."""
    dtype = dtype or target().dtype
    slot = cgutils.alloca_once(builder(), TYPES[dtype], size=count)
    slot.align = 64
    return Pointer(slot, dtype)


def lanes_below(count: Operand, lanes: int | None = None) -> Value:
    """The mask of the first `count` lanes. The count may be negative or too large."""
    lanes = lanes or target().lanes
    return iota("int32", lanes) < minimum(maximum(count, 0), lanes).to("int32")


def lane_masks(count: Value, vectors: int = 1) -> Iterator[list[Mask]]:
    """`for masks in lane_masks(...)`: a mask for each of some vectors that hold `count`.

    Where masks are slow, the body is staged twice, and whole vectors take the way without them.
    """
    lanes = target().lanes
    for whole in branch(False if target().has_masks else count >= vectors * lanes):
        yield [None if whole else lanes_below(count - at * lanes) for at in range(vectors)]


def zeros() -> Value:
    return splat(constant(0, target().dtype))


def finish_streaming() -> None:
    """On x86, other threads may otherwise see streamed stores later than those that follow."""
    if target().is_x86:
        call_named("llvm.x86.sse.sfence", ir.VoidType())


def opaque(pointer: Pointer) -> Pointer:
    """The same address, at no cost, but LLVM forgets how it was made.

    Otherwise it keeps a counter for every address that is derived from this one, in every loop
    around it. That can take longer than a short inner loop does.
    """
    at = builder().bitcast(pointer.ir, BYTES)
    return Pointer(call_named("llvm.strip.invariant.group.p0", BYTES, at), pointer.dtype)


def prefetch_ahead(pointer: Pointer) -> None:
    """For a stream from main memory, of which the hardware alone keeps too few lines in flight."""
    (pointer + _AHEAD_BYTES // pointer.itemsize).prefetch()

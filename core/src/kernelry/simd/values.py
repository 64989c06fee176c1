"""Numbers and vectors of numbers in staged code. Nothing here names an instruction set."""

import operator
from collections.abc import Callable, Sequence
from typing import Any

from llvmlite import ir

from kernelry.simd.emitter import TYPES, builder, call_named, suffix, target

_NAMES = {kind: name for name, kind in TYPES.items()}
_BITS = {name: 1 if name == "bool" else int(name.lstrip("floatin")) for name in TYPES}


def _arithmetic(on_ints: str, on_floats: str = "", swap: bool = False) -> Callable[..., "Value"]:
    def method(self: "Value", other: Any) -> "Value":
        if not isinstance(other, Value | int | float):
            return NotImplemented
        left, right = unify(other, self) if swap else unify(self, other)
        if left.is_float:  # "contract" allows fused multiply-adds and, unlike fastmath, keeps NaN.
            return Value(getattr(builder(), on_floats)(left.ir, right.ir, flags=["contract"]))
        return Value(getattr(builder(), on_ints)(left.ir, right.ir))

    return method


def _comparison(symbol: str) -> Callable[..., Any]:
    def method(self: "Value", other: Any) -> "Value":
        left, right = unify(self, other)
        if not left.is_float:
            return Value(builder().icmp_signed(symbol, left.ir, right.ir))
        compare = builder().fcmp_unordered if symbol == "!=" else builder().fcmp_ordered
        return Value(compare(symbol, left.ir, right.ir))

    return method


class Value:
    """A scalar or a vector. Where the two meet, the scalar fills every lane.

    `//` and `%` round towards zero, and `>>` keeps the sign.
    """

    __slots__ = ("ir",)

    def __init__(self, value: ir.Value) -> None:
        self.ir = value

    @property
    def lanes(self) -> int | None:
        return self.ir.type.count if isinstance(self.ir.type, ir.VectorType) else None

    @property
    def dtype(self) -> str:
        return _NAMES[self.ir.type.element if self.lanes else self.ir.type]

    @property
    def is_float(self) -> bool:
        return self.dtype.startswith("float")

    __add__ = __radd__ = _arithmetic("add", "fadd")
    __mul__ = __rmul__ = _arithmetic("mul", "fmul")
    __sub__, __rsub__ = _arithmetic("sub", "fsub"), _arithmetic("sub", "fsub", swap=True)
    __truediv__, __rtruediv__ = _arithmetic("", "fdiv"), _arithmetic("", "fdiv", swap=True)
    __rfloordiv__ = _arithmetic("sdiv", swap=True)
    __floordiv__, __mod__ = _arithmetic("sdiv"), _arithmetic("srem")
    __and__ = __rand__ = _arithmetic("and_")
    __or__ = __ror__ = _arithmetic("or_")
    __lshift__, __rshift__ = _arithmetic("shl"), _arithmetic("ashr")
    __lt__, __le__, __eq__ = _comparison("<"), _comparison("<="), _comparison("==")
    __gt__, __ge__, __ne__ = _comparison(">"), _comparison(">="), _comparison("!=")

    def __divmod__(self, other: Any) -> tuple["Value", "Value"]:
        return self // other, self % other

    def __neg__(self) -> "Value":
        return Value(builder().fneg(self.ir)) if self.is_float else 0 - self

    def __invert__(self) -> "Value":
        return Value(builder().xor(self.ir, self.like(-1).ir))

    def __abs__(self) -> "Value":
        return intrinsic("fabs", self)

    def __bool__(self) -> bool:
        raise TypeError("this value is known only at run time; use when, branch or select")

    def like(self, number: float) -> "Value":
        return constant(number, self.dtype, self.lanes)

    def to(self, dtype: str) -> "Value":
        """The nearest value of another type; floats become ints by rounding towards zero."""
        if dtype == self.dtype:
            return self
        wider, to_float = _BITS[dtype] > _BITS[self.dtype], dtype.startswith("float")
        if self.is_float:
            name = ("fpext" if wider else "fptrunc") if to_float else "fptosi"
        elif self.dtype == "bool":
            name = "uitofp" if to_float else "zext"
        else:
            name = "sitofp" if to_float else "sext" if wider else "trunc"
        return Value(getattr(builder(), name)(self.ir, ir_type(dtype, self.lanes)))

    def view(self, dtype: str) -> "Value":
        """The same bits as another type, of which a vector may hold more or fewer."""
        lanes = self.lanes and self.lanes * _BITS[self.dtype] // _BITS[dtype]
        return Value(builder().bitcast(self.ir, ir_type(dtype, lanes)))

    def shuffle(self, lanes: Sequence[int], other: "Value | None" = None) -> "Value":
        """The vector of these lanes; those of `other` are numbered after this one's."""
        order = ir.VectorType(TYPES["int32"], len(lanes))(list(lanes))
        return Value(
            builder().shuffle_vector(self.ir, (self if other is None else other).ir, order)
        )

    def reduce(self, combine: Callable[["Value", "Value"], "Value"]) -> "Value":
        """All lanes combined into a scalar, half with half."""
        half = (self.lanes or 1) // 2
        if not half:
            return Value(builder().extract_element(self.ir, TYPES["int32"](0)))
        low, high = (self.shuffle(range(start, start + half)) for start in (0, half))
        return combine(low, high).reduce(combine)


Operand = Value | int | float


def ir_type(dtype: str, lanes: int | None = None) -> ir.Type:
    return ir.VectorType(TYPES[dtype], lanes) if lanes else TYPES[dtype]


def lanes_of(dtype: str) -> int:
    return 8 * target().vector_bytes // _BITS[dtype]


def constant(number: float, dtype: str | None = None, lanes: int | None = None) -> Value:
    """By default a bool, an int64 or a float32, as the number's Python type says."""
    dtype = dtype or {bool: "bool", float: "float32"}.get(type(number), "int64")
    number = float(number) if dtype.startswith("float") else operator.index(number)  # type: ignore[arg-type]
    scalar = Value(TYPES[dtype](int(number) if isinstance(number, int) else number))
    return splat(scalar, lanes) if lanes else scalar


def as_value(operand: Operand) -> Value:
    return operand if isinstance(operand, Value) else constant(operand)


def splat(scalar: Operand, lanes: int | None = None) -> Value:
    """A vector with the scalar in every lane; by default it fills a register."""
    value = as_value(scalar)
    kind = ir_type(value.dtype, lanes or lanes_of(value.dtype))
    first = builder().insert_element(kind(ir.Undefined), value.ir, TYPES["int32"](0))
    zeros = ir.VectorType(TYPES["int32"], kind.count)(None)
    return Value(builder().shuffle_vector(first, first, zeros))


def iota(dtype: str = "int32", lanes: int | None = None) -> Value:
    """The vector 0, 1, 2..."""
    count = lanes or lanes_of(dtype)
    return Value(ir_type(dtype, count)(list(range(count))))


def unify(*operands: Operand) -> list[Value]:
    """The operands with one type and one number of lanes."""
    values = [operand for operand in operands if isinstance(operand, Value)]
    values = values or [as_value(operands[0])]
    dtype, lanes = values[0].dtype, max(value.lanes or 0 for value in values)
    if any(value.dtype != dtype for value in values):
        raise TypeError(f"cannot mix {', '.join(value.dtype for value in values)}; use .to()")
    values = [o if isinstance(o, Value) else constant(o, dtype) for o in operands]
    return [splat(value, lanes) if lanes and not value.lanes else value for value in values]


def intrinsic(name: str, *operands: Operand) -> Value:
    """One of LLVM's functions whose operands and result all have one type."""
    values = [value.ir for value in unify(*operands)]
    return Value(call_named(f"llvm.{name}.{suffix(values[0].type)}", values[0].type, *values))


def fma(a: Operand, b: Operand, c: Operand) -> Value:
    """a * b + c, fused where the target can."""
    x, y, z = unify(a, b, c)
    return intrinsic("fmuladd", x, y, z) if x.is_float else x * y + z


def select(condition: Value, yes: Operand, no: Operand) -> Value:
    first, second = unify(yes, no)
    if condition.lanes and not first.lanes:
        first, second = splat(first, condition.lanes), splat(second, condition.lanes)
    return Value(builder().select(condition.ir, first.ir, second.ir))


def minimum(x: Operand, limit: Operand) -> Value:
    """A NaN in x stays."""
    x, limit = unify(x, limit)
    return select(limit < x, limit, x)


def maximum(x: Operand, limit: Operand) -> Value:
    """A NaN in x stays."""
    x, limit = unify(x, limit)
    return select(limit > x, limit, x)

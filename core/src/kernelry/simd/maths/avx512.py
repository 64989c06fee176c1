"""Instructions of AVX-512 on float32 that have no quick equal elsewhere."""

import functools
from collections.abc import Callable, Sequence

from kernelry.simd.emitter import call_named, target
from kernelry.simd.maths.floats import first_lane
from kernelry.simd.permutes import permute
from kernelry.simd.values import Value, constant, ir_type, splat

_LANES = 16
_NEAREST, _DOWN, _CURRENT_ROUNDING, _QUIET = 0, 1, 4, 8

TABLE = 2 * _LANES
"""The entries of a table, which lives in two registers."""


def serves(x: Value) -> bool:
    return x.dtype == "float32" and target().has_masks


def _by_registers(function: Callable[..., Value], *operands: Value) -> Value:
    """A function of whole registers, on scalars or on vectors of any length."""
    lanes = operands[0].lanes
    if lanes == _LANES:
        return function(*operands)
    if not lanes:
        return first_lane(function(*map(splat, operands)))
    result = operands[0]
    for start in range(0, lanes, _LANES):
        own = [min(start + at, lanes - 1) for at in range(_LANES)]
        part = function(*(operand.shuffle(own) for operand in operands))
        placed = part.shuffle([at % _LANES for at in range(lanes)])
        result = result.shuffle([at + lanes * (at in own) for at in range(lanes)], placed)
    return result


def _instruction(name: str, first: Value, second: Value) -> Value:
    """LLVM knows these only with a mask, and with values for the lanes outside it."""
    operands = first, second, first, constant(-1, "int16"), constant(_CURRENT_ROUNDING, "int32")
    name = f"llvm.x86.avx512.mask.{name}.ps.512"
    return Value(call_named(name, first.ir.type, *(operand.ir for operand in operands)))


def look_up(table: Sequence[float], index: Value) -> Value:
    """The entries that the five lowest bits of each lane name."""
    kind = ir_type("float32", _LANES)
    halves = [Value(kind(list(table[at : at + _LANES]))) for at in (0, _LANES)]
    return _by_registers(lambda part: permute(halves, part.view("int32")), index)


def _remainder(x: Value, fraction_bits: int, rounding: int) -> Value:
    mode = constant(fraction_bits << 4 | _QUIET | rounding, "int32")
    return _by_registers(lambda part: _instruction("reduce", part, mode), x)


def beyond_nearest_half(x: Value) -> Value:
    return _remainder(x, 1, _NEAREST)


def beyond_floor(x: Value) -> Value:
    return _remainder(x, 0, _DOWN)


def times_two_to_floor(x: Value, exponent: Value) -> Value:
    return _by_registers(functools.partial(_instruction, "scalef"), x, exponent)

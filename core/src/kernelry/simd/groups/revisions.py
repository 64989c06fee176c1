"""A second, careful look at the rare groups whose totals cannot be trusted."""

import math
from collections.abc import Callable, Iterator, Mapping
from typing import Any

import attrs
from llvmlite import ir

from kernelry.simd.control import Variable, branch, loop, when
from kernelry.simd.emitter import TYPES, builder, target
from kernelry.simd.maths.floats import first_lane
from kernelry.simd.memory import Pointer, lanes_below
from kernelry.simd.nests import load_along, offsets, walk
from kernelry.simd.values import Value, constant, iota, maximum, select, splat


class Group:
    """One group's elements in the first operand, in float64. Results fill a vector's lanes."""

    def __init__(self, first: Pointer, nest: Pointer, operands: int, count: Value) -> None:
        self._first, self._nest, self._operands, self._count = first, nest, operands, count
        peak = Variable(constant(0, "float64", target().lanes))
        for x, _ in self._vectors():
            peak.value = maximum(peak.value, abs(x))
        self.peak = splat(peak.value.reduce(maximum), target().lanes)
        """The largest magnitude."""

    def _vectors(self) -> Iterator[tuple[Value, Value]]:
        """Each with the lanes that are meant."""
        length, stride, lanes = self._nest[1], self._nest[2], target().lanes
        for row in loop(0, self._count, length):
            start = self._first + offsets(self._nest, self._operands, row)[0]
            for at in loop(0, length, lanes):
                inside, x = lanes_below(length - at), Variable(constant(0, target().dtype, lanes))
                for dense in branch(stride == 1):
                    x.value = load_along(start + at * stride, 1 if dense else stride, length - at)
                yield select(inside, x.value, 0).to("float64"), inside

    def sum(self, term: Callable[[Value], Value]) -> Value:
        """Of a function of the elements. Each addition makes up for the last one's rounding."""
        total, excess = (Variable(self.peak.like(0)) for _ in range(2))
        for x, inside in self._vectors():
            addend, before = select(inside, term(x), 0) - excess.value, total.value
            total.value = before + addend
            excess.value = total.value - before - addend
        return splat(total.value.reduce(Value.__add__), target().lanes)


@attrs.frozen
class Neighbours:
    """The groups that a conclusion has in its lanes: `present` of them, `step` apart."""

    first: Pointer
    step: Value | int
    present: Value

    arguments: Any
    """Their `group_nest` has the loops over a group's `count` elements, for so many `operands`."""

    operands: int

    def revise(
        self,
        doubtful: Value,
        results: Mapping[str, Value],
        careful: Callable[[Group], Mapping[str, Value]],
    ) -> dict[str, Value]:
        """The results, with those of `careful` for each doubtful group that is finite and not 0.

        That is many times slower than a pass, so ordinary data must raise no doubt.
        """
        lanes, revised = target().lanes, {name: Variable(v) for name, v in results.items()}
        bits = _bits(doubtful & lanes_below(self.present))
        with builder().if_then((bits != 0).ir, likely=False):
            bits &= self._may_be_nonzero()
            for lane in loop(lanes):
                with when((bits >> lane) & 1 != 0):
                    first, a = self.first + lane * self.step, self.arguments
                    group = Group(first, a.group_nest, self.operands, a.count)
                    with when(((peak := first_lane(group.peak)) > 0) & (peak < math.inf)):
                        for name, value in careful(group).items():
                            old, own = revised[name].value, iota("int64", lanes) == lane
                            revised[name].value = select(own, value.to(old.dtype), old)
        return {name: variable.value for name, variable in revised.items()}

    def _may_be_nonzero(self) -> Value:
        """A bit for each. Groups of zeros are common, and adjacent ones are best read together."""
        a, bits = self.arguments, Variable(-1)
        with when(self.step == 1):
            bits.value = 0
            for offset, *_ in walk(a.group_nest, self.operands, 0, a.count):
                bits.value |= _bits(load_along(self.first + offset, 1, self.present) != 0)
        return bits.value


def _bits(mask: Value) -> Value:
    packed = builder().bitcast(mask.ir, ir.IntType(mask.lanes))
    return Value(builder().zext(packed, TYPES["int64"]))

"""Finds the taps of a result along one axis: in a table or, if that would be long, by formula."""

import abc
from collections.abc import Iterator
from typing import Any

import attrs

from kernelry.simd import (
    Pointer,
    Value,
    Variable,
    constant,
    loop,
    maximum,
    minimum,
    select,
    target,
    when,
)


def peeled(count: Value) -> Iterator[Value]:
    """Like `loop`, but the first turn is staged by itself, where a fold's start costs nothing."""
    with when(count > 0):
        yield constant(0)
        yield from loop(1, count)


def quotient(a: Value, b: Value) -> Value:
    """Rounded down. No processor divides vectors of ints, so this mends the quotient of floats."""
    found = Variable(a)
    with when(b != 1):
        near = (a.to("float64") * (1 / b.to("float64"))).to("int64")
        rest = a - near * b
        found.value = near + (rest >= b).to("int64") - (rest < 0).to("int64")
    return found.value


@attrs.frozen(eq=False)
class Span:
    """The taps of one result along one axis, or of a result in each lane."""

    first: Value
    count: Value
    divisor: Value
    step: Value

    weights: "Pointer | Formula | None" = None
    """By the source's position."""

    @property
    def last(self) -> Value:
        return self.first + (self.count - 1) * self.step

    def taps(self, peel: bool = False) -> Iterator[tuple[Value, Value]]:
        """A loop over each one's position and weight. A weight of 1 costs no instruction."""
        for tap in (peeled if peel else loop)(self.count):
            at = self.first + tap * self.step
            yield at, self.weights[at] if self.weights else constant(1, target().dtype)


@attrs.frozen(eq=False)
class Table:
    spans: Pointer
    weights: Pointer | None
    step: Value

    result_shift: Value
    source_shift: Value
    """How far the task's positions lie beyond those that stand for them in the table."""

    def span(self, result: Value) -> Span:
        entry = self.spans + 3 * (result - self.result_shift)
        weights = self.weights + -self.source_shift if self.weights else None
        return Span(entry[0] + self.source_shift, entry[1], entry[2], self.step, weights)


@attrs.frozen(eq=False)
class Formula(abc.ABC):
    """Gives what `Taps` would put into a table, for one position or a vector of them."""

    job: str
    step: Value
    size: Value
    outputs: Value

    @property
    def result_shift(self) -> Value:
        return constant(0)

    source_shift = result_shift

    @abc.abstractmethod
    def _inputs_of(self, output: Value) -> tuple[Value, Value, Value]:
        """A window's first tap, their number and its divisor."""

    @abc.abstractmethod
    def _windows_of(self, position: Value) -> tuple[Value, Value]:
        """The first that has a tap there, and their number."""

    def span(self, result: Value) -> Span:
        if self.job not in ("spread", "route"):
            return Span(*self._inputs_of(result), self.step)
        weights = self if self.job == "spread" else None
        return Span(*self._windows_of(result), result.like(1), self.step, weights)

    def __getitem__(self, output: Value) -> Value:
        """The weight of a window's taps."""
        return 1 / self._inputs_of(output)[2].to(target().dtype)


@attrs.frozen(eq=False)
class Adaptive(Formula):
    def _inputs_of(self, output: Value) -> tuple[Value, Value, Value]:
        first, count = _share(output, self.outputs, self.size)
        return first, count, count

    def _windows_of(self, position: Value) -> tuple[Value, Value]:
        return _share(position, self.size, self.outputs)


def _share(number: Value, shares: Value, length: Value) -> tuple[Value, Value]:
    first = quotient(number * length, shares)
    return first, quotient((number + 1) * length - 1, shares) + 1 - first


@attrs.frozen(eq=False)
class Sliding(Formula):
    """The fields are those of `Taps.formula`."""

    window: Value
    stride: Value
    dilation: Value
    before: Value
    after: Value
    counts_padding: Value
    inverse: Value

    def _inputs_of(self, output: Value) -> tuple[Value, Value, Value]:
        start = output * self.stride - self.before

        def taps_below(limit: Value | int) -> Value:
            return minimum(maximum(-quotient(start - limit, self.dilation), 0), self.window)

        skipped = taps_below(0)
        count = taps_below(self.size) - skipped
        counted = select(self.counts_padding != 0, taps_below(self.size + self.after), count)
        return minimum(start + skipped * self.dilation, self.size), count, maximum(counted, 1)

    def _windows_of(self, position: Value) -> tuple[Value, Value]:
        padded, common = position + self.before, self.dilation // self.step
        first, stop = (
            minimum(maximum(quotient(end, self.stride) + 1, 0), self.outputs)
            for end in (padded - (self.window - 1) * self.dilation - 1, padded)
        )
        phase = quotient(padded, common)
        tapping = phase * self.inverse
        first = tapping - quotient(tapping - first, self.step) * self.step
        count = maximum(-quotient(first - stop, self.step), 0)
        return minimum(first, self.outputs), select(phase * common == padded, count, 0)


def finder(a: Any, name: str, job: str, step: Value, block: Value) -> Table | Formula:
    """For a block of the axis of that name, whichever the arguments describe."""
    for kind, formula in (("sliding", Sliding), ("adaptive", Adaptive)):
        if f"{name}_{kind}" in a:
            return formula(job, step, *getattr(a, f"{name}_{kind}"))
    weights, shifts = (
        getattr(a, key) if key in a else None for key in (f"{name}_weights", f"{name}_shifts")
    )
    own = (shifts[2 * block], shifts[2 * block + 1]) if shifts else (constant(0), constant(0))
    return Table(getattr(a, f"{name}_spans"), weights, step, *own)

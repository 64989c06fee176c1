"""Loops, branches and variables that exist at run time. Each body is staged once."""

import contextlib
from collections.abc import Callable, Iterator

from numba.core import cgutils

from kernelry.simd.emitter import builder
from kernelry.simd.values import Operand, Value, as_value, unify


class Variable:
    """A value that can change inside a loop or a branch. It lives in a register."""

    def __init__(self, initial: Operand) -> None:
        self._initial = as_value(initial)
        self._slot = cgutils.alloca_once(builder(), self._initial.ir.type)
        self.value = self._initial

    @property
    def value(self) -> Value:
        return Value(builder().load(self._slot))

    @value.setter
    def value(self, new: Operand) -> None:
        value = new if isinstance(new, Value) else unify(new, self._initial)[0]
        builder().store(value.ir, self._slot)


def loop_while(condition: Callable[[], Value | bool]) -> Iterator[None]:
    """`for _ in loop_while(lambda: ...)`. Do not `break` out of this or the other loops."""
    test, body, end = (builder().append_basic_block(name) for name in ("test", "body", "end"))
    builder().branch(test)
    builder().position_at_end(test)
    builder().cbranch(as_value(condition()).ir, body, end)
    builder().position_at_end(body)
    yield
    builder().branch(test)
    builder().position_at_end(end)


def loop(first: Operand, stop: Operand | None = None, step: Operand = 1) -> Iterator[Value]:
    """Like `range`, with a positive step."""
    start, end = (0, first) if stop is None else (first, stop)
    index = Variable(start)
    for _ in loop_while(lambda: index.value < end):
        current = index.value
        yield current
        index.value = Value(builder().add(current.ir, as_value(step).ir, flags=["nsw"]))


@contextlib.contextmanager
def when(condition: Value | bool) -> Iterator[None]:
    with builder().if_then(as_value(condition).ir):
        yield


def branch(condition: Value | bool) -> Iterator[bool]:
    """`for taken in branch(condition)` stages its body for True and for False; one of them runs."""
    if isinstance(condition, bool):
        yield condition
        return
    with builder().if_else(condition.ir) as arms:
        for taken, arm in zip((True, False), arms):
            with arm:
                yield taken

"""How an operator that takes statistics is written down, apart from any loops.

A group is the elements that share their statistics: a channel of batchnorm, a row of softmax.
"""

import math
import operator
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import attrs
import numpy as np

from kernelry.simd.emitter import target
from kernelry.simd.groups.revisions import Neighbours
from kernelry.simd.values import Value, constant, maximum, minimum, select


def narrow(value: Value) -> Value:
    """In the type of the elements."""
    return value.to(target().dtype)


def least_trusted() -> float:
    """The mean of terms in the elements' type, below which their underflows may matter."""
    limits = np.finfo(target().dtype)
    return float(limits.smallest_normal / limits.eps)


@attrs.frozen
class Fold:
    """A way to make one total of many terms, in any order."""

    combine: Callable[[Value, Value], Value]
    identity: float

    rounds: bool = True
    """Whether it does, so that only short runs are combined in the elements' type."""

    wide_terms: bool = False
    """Whether the terms come in float64."""

    @property
    def term_dtype(self) -> str:
        return "float64" if self.wide_terms else target().dtype

    @property
    def total_dtype(self) -> str:
        return "float64" if self.rounds else self.term_dtype

    def nothing(self, dtype: str) -> Value:
        return constant(self.identity, dtype, target().lanes)

    def combine_all(self, terms: Sequence[Value]) -> Value:
        """As a tree, which is more exact than a chain and does not wait as long."""
        if half := len(terms) // 2:
            return self.combine(self.combine_all(terms[:half]), self.combine_all(terms[half:]))
        return terms[0]


SUM = Fold(operator.add, 0)
WIDE_SUM = Fold(operator.add, 0, wide_terms=True)
PRODUCT = Fold(operator.mul, 1)
# The test for NaN is of the new term, so that it need not wait for the running total.
MAX = Fold(lambda a, b: select(b == b, maximum(a, b), b), -math.inf, rounds=False)
MIN = Fold(lambda a, b: select(b == b, minimum(a, b), b), math.inf, rounds=False)


class Scope:
    """What a formula can read, as attributes; `name in scope` asks for an optional operand.

    Other names are those of the step's numbers, which come as scalars in float64 or int64.
    """

    def __init__(
        self,
        arguments: Any,
        readers: Mapping[str, Callable[[], Value]],
        values: Mapping[str, Value] | None = None,
        neighbours: Neighbours | None = None,
    ) -> None:
        """A reader is called once, if a formula asks for its value."""
        self._arguments, self._readers, self._values = arguments, readers, dict(values or {})
        self._neighbours = neighbours
        self.names_read: set[str] = set()

    @property
    def neighbours(self) -> Neighbours:
        """The groups in the lanes, which can be looked at again."""
        if self._neighbours is None:
            raise TypeError("only `start` and `then` have a group in each lane")
        return self._neighbours

    def __contains__(self, name: str) -> bool:
        return name in self._values or name in self._readers or name in self._arguments

    def __getattr__(self, name: str) -> Value:
        self.names_read.add(name)
        if name in self._readers and name not in self._values:
            self._values[name] = self._readers[name]()
        value = self._values[name] if name in self._values else getattr(self._arguments, name)
        if not isinstance(value, Value):
            raise TypeError(f"{name} has a value for each group; keep it in `start` or `then`")
        return value


Formula = Callable[[Scope], Mapping[str, Value]]


def _nothing(scope: Scope) -> dict[str, Value]:
    return {}


@attrs.frozen
class Pass:
    """One visit to every element."""

    each: Formula
    """From vectors of the operands' elements and of the kept values. The results that `totals`
    names are folded, and the others are stored to the operands of their names."""

    totals: Mapping[str, Fold] = attrs.field(factory=dict)

    then: Formula = _nothing
    """With a group in each lane: from the totals, the kept values, the per-group operands, `count`
    (a group's size) and the group's first element of each other operand. A result is stored to the
    per-group operand of its name, or else kept for the later formulas."""


@attrs.frozen(init=False)
class Formulas:
    passes: tuple[Pass, ...]

    start: Formula
    """Like a pass's `then`, before the first."""

    def __init__(self, *passes: Pass, start: Formula = _nothing) -> None:
        self.__attrs_init__(passes, start)

"""What is made of a result's taps, for a vector of results at a time."""

import math

from kernelry.simd import Value, Variable, constant, maximum, select, splat, target
from kernelry.simd.memory import Mask


def index_dtype() -> str:
    """The ints of which a vector holds as many as it does values."""
    return target().dtype.replace("float", "int")


class Sum:
    def __init__(self, first: Value) -> None:
        self._total = Variable(splat(constant(0, target().dtype)))

    @property
    def parts(self) -> list[Value]:
        """The vectors that say what has been taken so far."""
        return [self._total.value]

    def take(self, value: Value, index: Value, valid: Mask = None) -> None:
        """A tap that comes later in the plane than all before it."""
        self.merge([value], valid)

    def merge(self, parts: list[Value], valid: Mask = None) -> None:
        """The parts of another fold, whose taps may lie anywhere."""
        total = self._total.value + parts[0]
        self._total.value = total if valid is None else select(valid, total, self._total.value)

    def results(self, divisor: Value) -> dict[str, Value]:
        return {"result": self._total.value}


class Average(Sum):
    def results(self, divisor: Value) -> dict[str, Value]:
        return {"result": self._total.value / divisor}


class Maximum:
    def __init__(self, first: Value) -> None:
        self._best = Variable(splat(constant(-math.inf, target().dtype)))

    @property
    def parts(self) -> list[Value]:
        return [self._best.value]

    def take(self, value: Value, index: Value, valid: Mask = None) -> None:
        self.merge([value], valid)

    def merge(self, parts: list[Value], valid: Mask = None) -> None:
        best = self._best.value
        self._best.value = select(_both(valid, best == best), maximum(parts[0], best), best)

    def results(self, divisor: Value) -> dict[str, Value]:
        return {"result": self._best.value}


class Winner(Maximum):
    """The last NaN, or else the first of the largest values, and its index.

    It starts as -inf at the index of the first tap, which is right if no tap is larger.
    """

    def __init__(self, first: Value) -> None:
        super().__init__(first)
        self._index = Variable(_indices(first))

    @property
    def parts(self) -> list[Value]:
        return [self._best.value, self._index.value]

    def take(self, value: Value, index: Value, valid: Mask = None) -> None:
        wins = (value > self._best.value) | (value != value)
        self._replace(_both(valid, wins), value, _indices(index))

    def merge(self, parts: list[Value], valid: Mask = None) -> None:
        (value, index), (best, known) = parts, self.parts
        larger = (value > best) | ((value == best) & (index < known))
        later_nan = (value != value) & ((best == best) | (index > known))
        self._replace(_both(valid, larger | later_nan), value, index)

    def _replace(self, wins: Value, value: Value, index: Value) -> None:
        self._best.value = select(wins, value, self._best.value)
        self._index.value = select(wins, index, self._index.value)

    def results(self, divisor: Value) -> dict[str, Value]:
        return {"result": self._best.value, "indices": self._index.value}


Fold = Sum | Maximum

JOBS: dict[str, type[Fold]] = {
    "max": Maximum,
    "argmax": Winner,
    "avg": Average,
    "spread": Sum,  # the gradient of an average, whose taps are weighted
    "route": Sum,  # the gradient of a maximum, whose taps count only if they name the result
}


def _indices(index: Value) -> Value:
    return index if index.lanes else splat(index.to(index_dtype()))


def _both(valid: Mask, condition: Value) -> Value:
    return condition if valid is None else valid & condition

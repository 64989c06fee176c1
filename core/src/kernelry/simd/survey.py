"""Notices data that a solver which mixes windows must leave to its exact fallback."""

import functools
from collections.abc import Sequence

from kernelry.simd.control import Variable, when
from kernelry.simd.memory import Pointer
from kernelry.simd.values import Value, constant, maximum, minimum, splat

# Read as an integer, a positive float is close to its own logarithm.
_OCTAVE = 1 << 23
_ONE = 127 * _OCTAVE
_OUTLIER = 11 * _OCTAVE  # 2048 times the typical value: well below the 10,000 that is promised
_SAFE_RANGE = 50 * _OCTAVE  # Products of such numbers neither overflow nor vanish in a transform.
_LARGEST, _TOTAL, _COUNT, _REPORTS = range(4)


class Survey:
    """Compares the largest magnitude with the geometric mean of those that are not zero.

    Unlike a plain mean, that stays put when a whole pixel's channels are huge. And it is summed in
    integers, so that the verdict does not depend on how the work was shared.
    """

    def __init__(self) -> None:
        zero = splat(constant(0, "int32"))
        self._largest, self._count = Variable(zero), Variable(zero)
        self._total = Variable(self._measure(zero).like(0))

    @staticmethod
    def _measure(magnitude: Value) -> Value:
        """What is averaged: here, the logarithm in eighths of an octave."""
        return magnitude >> 20

    def see(self, vectors: Sequence[Value], sample: Value | bool = True) -> None:
        """Note float32 vectors, a million at most. Only a `sample` counts towards the mean."""
        magnitudes = [vector.view("int32") & 0x7FFFFFFF for vector in vectors]
        self._largest.value = functools.reduce(maximum, [*magnitudes, self._largest.value])
        with when(sample):
            for magnitude in magnitudes:
                self._total.value += self._measure(magnitude)
                self._count.value += minimum(magnitude, 1)

    def report(
        self, tally: Pointer, counts: Value | bool, reports: Value, repeats: int, flag: Pointer
    ) -> None:
        """Add to a tally of four counters, if this survey `counts`. The last of all `reports` sets
        the flag to whether the data is unfit. No value was seen more than `repeats` times."""
        total = Pointer((tally + _TOTAL).ir, "float64")
        with when(counts):
            (tally + _LARGEST).atomic("max", self._largest.value.reduce(maximum).to("int64"))
            (tally + _COUNT).atomic("add", self._count.value.to("int64").reduce(Value.__add__))
            total.atomic("fadd", self._total.value.to("float64").reduce(Value.__add__))
        with when((tally + _REPORTS).atomic("add", 1) == reports - 1):
            largest, others = tally[_LARGEST].to("int32"), tally[_COUNT] - repeats
            top, bar = (self._measure(at).to("float64") for at in (largest, largest - _OUTLIER))
            stands_out = (others <= 0) | (bar * others.to("float64") > total[0] - repeats * top)
            extreme = (largest > _ONE + _SAFE_RANGE) | (largest < _ONE - _SAFE_RANGE)
            flag[0] = ((largest >= _OCTAVE) & (stands_out | extreme)).to("int64")


class WeightSurvey(Survey):
    """Averages square roots instead. Trained layers can have most of their weights decayed to
    nearly nothing, and beside their geometric mean every live weight would be an outlier."""

    @staticmethod
    def _measure(magnitude: Value) -> Value:
        return ((magnitude >> 1) + _ONE // 2).view("float32")

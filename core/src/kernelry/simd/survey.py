"""Notices data that a solver which mixes windows must leave to its exact fallback."""

import functools
from collections.abc import Sequence

from kernelry.simd.control import Variable, when
from kernelry.simd.memory import Pointer
from kernelry.simd.values import Value, constant, maximum, minimum, splat

# A float's exponent and first three bits of mantissa are its logarithm, in eighths of an octave.
_LEVEL_SHIFT, _OCTAVE = 20, 8
_ONE = 127 * _OCTAVE
_OUTLIER = 11 * _OCTAVE  # 2048 times the typical value: well below the 10,000 that is promised
_SAFE_RANGE = 50 * _OCTAVE  # Products of such numbers neither overflow nor vanish in a transform.
_LARGEST, _TOTAL, _COUNT, _REPORTS = range(4)


class Survey:
    """The largest magnitude, and the geometric mean of those that are not zero.

    Unlike a plain mean, that stays put when a whole pixel's channels are huge. And it is summed in
    integers, so that the verdict does not depend on how the work was shared.
    """

    def __init__(self) -> None:
        zero = splat(constant(0, "int32"))
        self._largest, self._total, self._count = Variable(zero), Variable(zero), Variable(zero)

    def see(self, vectors: Sequence[Value], sample: Value | bool = True) -> None:
        """Note float32 vectors, a million at most. Only a `sample` counts towards the mean."""
        magnitudes = [vector.view("int32") & 0x7FFFFFFF for vector in vectors]
        self._largest.value = functools.reduce(maximum, [*magnitudes, self._largest.value])
        with when(sample):
            for magnitude in magnitudes:
                level = magnitude >> _LEVEL_SHIFT
                self._total.value += level
                self._count.value += minimum(level, 1)

    def report(
        self,
        tally: Pointer,
        counts: Value | bool,
        reports: Value,
        repeats: Value | int,
        flag: Pointer,
    ) -> None:
        """Add to a tally of four counters, if this survey `counts`. The last of all `reports` sets
        the flag to whether the data is unfit. No value was seen more than `repeats` times."""
        with when(counts):
            largest = self._largest.value.reduce("smax") >> _LEVEL_SHIFT
            (tally + _LARGEST).atomic("max", largest.to("int64"))
            (tally + _TOTAL).atomic("add", self._total.value.to("int64").reduce("add"))
            (tally + _COUNT).atomic("add", self._count.value.to("int64").reduce("add"))
        with when((tally + _REPORTS).atomic("add", 1) == reports - 1):
            largest = tally[_LARGEST]
            others, total = tally[_COUNT] - repeats, tally[_TOTAL] - repeats * largest
            stands_out = (others <= 0) | ((largest - _OUTLIER) * others > total)
            extreme = (largest > _ONE + _SAFE_RANGE) | (largest < _ONE - _SAFE_RANGE)
            flag[0] = ((largest > 0) & (stands_out | extreme)).to("int64")

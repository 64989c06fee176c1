"""Notices data that a solver which mixes windows must leave to its exact fallback."""

import functools
from collections.abc import Sequence

from kernelry.simd.control import Variable, loop, when
from kernelry.simd.memory import Pointer, stack
from kernelry.simd.values import Value, constant, maximum, select, splat

_MANTISSA_BITS, _OCTAVES, _ONE = 23, 256, 127  # float32's exponent is the octave
_NEAR = 10  # octaves, so within a factor of 1024 to 2048: well below the 10,000 that is promised
_SAFE_RANGE = 50  # Products of such numbers neither overflow nor vanish in a transform.
_LARGEST, _REPORTS = _OCTAVES, _OCTAVES + 1
_SCRAMBLE = 0x9E3779B1  # 2^32 over the golden ratio


class Survey:
    """Finds the largest magnitude, and how many of the non-zero values come near it.

    No mean would do: outliers that come in groups lift it, and the tails of a GELU or weights that
    have decayed in training sink it. The counts are integers, so the verdict does not depend on how
    the work was shared. `planning.survey` supplies the tally and the rate.
    """

    def __init__(self, tally: Pointer, rate: Value) -> None:
        self._tally, self._rate = tally, rate
        self._largest, self._counts = (
            Variable(splat(constant(0, "int32"))),
            stack(_OCTAVES, "int64"),
        )
        for octave in loop(0, _OCTAVES, self._counts.lanes):
            (self._counts + octave).store(splat(0))

    def see(self, vectors: Sequence[Value], number: Value) -> None:
        """Note float32 vectors. Their `number`, from their place, decides if they are counted."""
        magnitudes = [vector.view("int32") & 0x7FFFFFFF for vector in vectors]
        self._largest.value = functools.reduce(maximum, [*magnitudes, self._largest.value])
        with when((number * _SCRAMBLE >> 16) & 0xFFFF < self._rate):
            count = sum(vector.lanes or 1 for vector in vectors)
            values = stack(count, "int32")
            values.store_all(magnitudes)
            for at in loop(count):
                self._counts[(values[at] >> _MANTISSA_BITS).to("int64")] += 1

    def report(self, counts: Value | bool, reports: Value, repeats: int, flag: Pointer) -> None:
        """Add to the tally, if this survey `counts`. The last of all `reports` sets the flag unless
        a third of the values are near the largest, which was seen `repeats` times at most."""
        tally = self._tally
        with when(counts):
            largest = self._largest.value.reduce(maximum).to("int64") >> _MANTISSA_BITS
            (tally + _LARGEST).atomic("max", largest)
            for octave in loop(1, largest + 1):  # Octave 0 has the zeros.
                with when(self._counts[octave] != 0):
                    (tally + octave).atomic("add", self._counts[octave])
        with when((tally + _REPORTS).atomic("add", 1) == reports - 1):
            largest, total, near = tally[_LARGEST], Variable(0), Variable(-repeats)
            for octave in loop(1, largest + 1):
                total.value += tally[octave]
                near.value += select(octave >= largest - _NEAR, tally[octave], 0)
            extreme = (largest > _ONE + _SAFE_RANGE) | (largest < _ONE - _SAFE_RANGE)
            stands_out = 3 * near.value < total.value
            flag[0] = ((largest > 0) & (stands_out | extreme)).to("int64")

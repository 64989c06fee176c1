"""Notices data that a solver which mixes windows must leave to its exact fallback."""

import functools
from collections.abc import Callable, Sequence

from kernelry.runtime.tally import EVERY_VALUE, OCTAVES, Tally
from kernelry.simd.control import Variable, loop, when
from kernelry.simd.memory import Pointer, stack, zeros
from kernelry.simd.values import Value, constant, maximum, minimum, select, splat

_ONE = 127  # the octave of 1.0
_NEAR = 10  # octaves, so within a factor of 1024 to 2048: well below the 10,000 that is promised
_NEAR_THE_MEAN = 12  # Likewise, as the mean is taken of values that are rounded down.
_GAP = 5  # empty octaves; 10,000 times the mean of normal values leaves ten
_SCRAMBLE = 0x9E3779B1  # 2^32 over the golden ratio

# Octaves from 1.0. Products of such numbers neither overflow nor vanish in a transform.
_SAFE_RANGE = {"float32": 50, "float64": 100}


def _octave(magnitude: Value) -> Value:
    """Of a float's bits. A float64 beyond the range of float32 is in the first or last octave."""
    if magnitude.dtype == "int32":
        return (magnitude >> 23).to("int64")
    exponent = magnitude >> 52
    return select(exponent == 0, 0, minimum(maximum(exponent - 1023 + _ONE, 1), OCTAVES - 1))


class Survey:
    """Finds the largest magnitude, and how many of the non-zero values come near it.

    The counts are integers, so the verdict does not depend on how the work was shared.
    `planning.survey` supplies the tally and the rate.
    """

    def __init__(self, tally: Pointer, rate: Value) -> None:
        self._tally, self._rate, self._dtype = tally, rate, zeros().dtype
        self._own_rate = rate
        self._bits = int(self._dtype.removeprefix("float"))
        self._largest = Variable(splat(constant(0, f"int{self._bits}")))
        self._counts = stack(OCTAVES, "int64")
        for octave in loop(0, OCTAVES, self._counts.lanes):
            (self._counts + octave).store(splat(0))

    def count_only_if(self, counts: Value) -> None:
        """Saves the time of counting where another task reports the same values."""
        self._own_rate = select(counts, self._rate, 0)

    def see(self, vectors: Sequence[Value], number: Value) -> None:
        """Note some vectors. Their `number`, from their place, decides if they are counted."""
        ints, all_but_the_sign = f"int{self._bits}", (1 << self._bits - 1) - 1
        magnitudes = [vector.view(ints) & all_but_the_sign for vector in vectors]
        self._largest.value = functools.reduce(maximum, [*magnitudes, self._largest.value])
        with when((number * _SCRAMBLE >> 16) & (EVERY_VALUE - 1) < self._own_rate):
            count = sum(vector.lanes or 1 for vector in vectors)
            values = stack(count, ints)
            values.store_all(magnitudes)
            for at in loop(count):
                self._counts[_octave(values[at])] += 1

    def stands_out(
        self, count: Callable[[Value], Value], largest: Value, repeats: Value | int
    ) -> Value:
        """Whether fewer than a third of the values are near the `largest` octave.

        No mean would do: outliers that come in groups lift it, and the tails of a GELU or weights
        that have decayed in training sink it.
        """
        total, near = Variable(0), Variable(-repeats)
        for octave in loop(1, largest + 1):
            total.value += count(octave)
            near.value += select(octave >= largest - _NEAR, count(octave), 0)
        return 3 * near.value < total.value

    def report(
        self, counts: Value | bool, reports: Value, repeats: Value | int, flag: Pointer
    ) -> None:
        """Add to the tally, if this survey `counts`. The last of all `reports` sets the flag to
        whether the largest value, seen `repeats` times at most, is extreme or `stands_out`."""
        tally, safe = self._tally, _SAFE_RANGE[self._dtype]
        with when(counts):
            largest = _octave(self._largest.value.reduce(maximum))
            (tally + Tally.LARGEST).atomic("max", largest)
            for octave in loop(1, largest + 1):  # Octave 0 has the zeros.
                with when(self._counts[octave] != 0):
                    (tally + octave).atomic("add", self._counts[octave])
        with when((tally + Tally.REPORTS).atomic("add", 1) == reports - 1):
            largest = tally[Tally.LARGEST]
            extreme = (largest > _ONE + safe) | (largest < _ONE - safe)
            stands_out = self.stands_out(tally.__getitem__, largest, repeats)
            flag[0] = ((largest > 0) & (stands_out | extreme)).to("int64")


class TaperSurvey(Survey):
    """For values that may be mostly tiny tails, like a Gaussian or a sinc, but lead up to their
    peak. Only those beyond a gap are outliers."""

    def stands_out(
        self, count: Callable[[Value], Value], largest: Value, repeats: Value | int
    ) -> Value:
        total, below_gap, empty = Variable(0), Variable(0), Variable(0)
        for octave in loop(1, largest + 1):
            below_gap.value = select(empty.value >= _GAP, total.value, below_gap.value)
            empty.value = select(count(octave) == 0, empty.value + 1, 0)
            total.value += count(octave)
        isolated = 3 * (total.value - below_gap.value - repeats) < total.value
        return isolated & (below_gap.value > 0) & super().stands_out(count, largest, repeats)


class GradientSurvey(TaperSurvey):
    """For the dy of a weight gradient, whose magnitudes often spread over many powers of ten.

    Without a gap, a value is an outlier too if it is far from the mean of the others and outweighs
    an average channel, which is what each result sums.
    """

    def __init__(self, tally: Pointer, rate: Value, channels: Value) -> None:
        super().__init__(tally, rate)
        self._channels = channels

    def stands_out(
        self, count: Callable[[Value], Value], largest: Value, repeats: Value | int
    ) -> Value:
        total, mass = Variable(0), Variable(constant(0, "float64"))
        for octave in loop(1, largest + 1):  # The mass ends up in units of the largest.
            total.value += count(octave)
            mass.value = mass.value * 0.5 + count(octave).to("float64")
        others = mass.value - minimum(count(largest), repeats).to("float64")
        far_from_the_mean = others * 2**_NEAR_THE_MEAN < total.value.to("float64")
        outweighs = others * EVERY_VALUE < (self._channels * self._rate).to("float64")
        return (far_from_the_mean & outweighs) | super().stands_out(count, largest, repeats)

"""Along one axis, which sources each result is made of. Both directions are described alike."""

import math

import attrs
import numpy as np

from kernelry.planning.costs import ceil_div
from kernelry.problems.pool_axes import PoolAxis


@attrs.frozen
class Taps:
    """Forward, a window is made of its inputs; backward, an input of the windows that hold it."""

    axis: PoolAxis
    backward: bool

    @property
    def sources(self) -> int:
        return self.axis.outputs if self.backward else self.axis.size

    @property
    def results(self) -> int:
        return self.axis.size if self.backward else self.axis.outputs

    @property
    def step(self) -> int:
        """From one of a result's sources to the next."""
        dilation = self.axis.dilation
        return dilation // math.gcd(dilation, self.axis.stride) if self.backward else dilation

    @property
    def _extent(self) -> int:
        return ((self.axis.window or 1) - 1) * self.axis.dilation + 1

    @property
    def _inverse(self) -> int:
        """For the gradient: so many windows on, a tap falls on the next position that has any."""
        stride = self.axis.stride
        return pow(stride // math.gcd(self.axis.dilation, stride), -1, self.step)

    @property
    def formula(self) -> tuple[int, ...]:
        """What `kernels.spans` needs to do without tables."""
        axis = self.axis
        if not axis.window:
            return axis.size, axis.outputs
        sliding = axis.window, axis.stride, axis.dilation, *axis.padding, int(axis.counts_padding)
        return axis.size, axis.outputs, *sliding, self._inverse if self.backward else 0

    def reach(self, results: int) -> int:
        """No so many neighbouring results have their sources in a longer stretch."""
        if not self.axis.window:
            stretch = ceil_div(results * self.sources, self.results) + 1
        elif self.backward:
            stretch = (results + self._extent - 2) // self.axis.stride + 1
        else:
            stretch = (results - 1) * self.axis.stride + self._extent
        return min(stretch, self.sources)

    @property
    def most(self) -> int:
        """The taps of one result."""
        return ceil_div(self.reach(1), self.step)

    @property
    def typical(self) -> float:
        """The same on average, for estimates."""
        if not self.axis.window:
            return min(self.sources / self.results + 1, self.most)
        return min(self.axis.window / self.axis.stride, self.most) if self.backward else self.most

    def hull(self, results: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """For the gradient: from which window up to which those positions lie within the extent."""
        axis = self.axis
        if not axis.window:
            return PoolAxis(axis.outputs, axis.size).bounds(results)
        padded = results + axis.padding[0]
        ends = (padded - self._extent) // axis.stride + 1, padded // axis.stride + 1
        return np.clip(ends[0], 0, axis.outputs), np.clip(ends[1], 0, axis.outputs)

    def spans(self, results: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The first source of each of those results, and how many it has."""
        axis = self.axis
        if not self.backward:
            first, count = axis.taps(results)
        else:
            first, stop = self.hull(results)
            # With a dilation, only every `step`-th window has a tap at a position, or none does.
            common = axis.dilation // self.step
            phase, between = np.divmod(results + axis.padding[0], common)
            first = first + (phase * self._inverse - first) % self.step
            count = np.maximum(ceil_div(stop - first, self.step), 0) * (between == 0)
        return np.minimum(first, self.sources), count

    def divisors(self, results: np.ndarray) -> np.ndarray:
        return np.ones_like(results) if self.backward else self.axis.divisors(results)

    def weights(self) -> np.ndarray:
        """For the gradient of an average, the share of each source that one tap gets."""
        return 1 / self.axis.divisors(np.arange(self.sources))

    @property
    def period(self) -> int:
        """After how many results the pattern of their sources recurs."""
        return self.axis.stride if self.backward else 1

    def _fits(self, results: int, most: int) -> bool:
        """Whether tables for so many results, and a gradient's weights, have `most` entries."""
        return max(results, self.sources * self.backward) <= most

    def whole(self, most: int) -> "Excerpt | None":
        """All results, unless their tables would have more entries than that."""
        if not self._fits(self.results, most):
            return None
        return Excerpt(self, np.arange(self.results))

    def excerpt(self, block: int, most: int) -> "Excerpt | None":
        """The same, but it leaves out the blocks of results that are like the one before."""
        if self.results > block * most:
            return None
        numbers = np.arange(ceil_div(self.results, block))
        if self.axis.window and not block % self.period:
            return self._without_recurring(numbers, block, most)
        starts, kept = numbers * block, np.ones(len(numbers), bool)
        if self.backward and self.axis.dilation == 1:  # Long stretches lie in the same windows.
            before, last = self.hull(starts[:-1]), self.hull(starts[1:] + block - 1)
            kept[1:] = np.not_equal(before, last).any(axis=0)
        if not self._fits(min(int(kept.sum()) * block, self.results), most):
            return None
        results = (starts[kept, None] + np.arange(block)).ravel()
        skipped = np.cumsum(~kept)
        return Excerpt(self, results[results < self.results], np.outer(skipped, (block, 0)))

    def _without_recurring(self, numbers: np.ndarray, block: int, most: int) -> "Excerpt | None":
        """Far from both ends, each block is the one before it, moved on."""
        axis, windows = self.axis, block // self.period
        positions = windows * axis.stride
        margin = ceil_div(2 * self._extent + sum(axis.padding) + axis.stride, positions)
        count = max(min(axis.outputs // windows, axis.size // positions) - 2 * margin - 1, 0)
        size, outputs = axis.size - count * positions, axis.outputs - count * windows
        shorter = attrs.evolve(self, axis=attrs.evolve(axis, size=size, outputs=outputs))
        skipped, step = np.clip(numbers - margin, 0, count), windows if self.backward else positions
        whole = shorter.whole(most)
        return whole and attrs.evolve(whole, shifts=np.outer(skipped, (block, step)))


@attrs.frozen(eq=False)
class Excerpt:
    """The results that tables spell out, of an axis that may be shorter than the real one."""

    taps: Taps
    results: np.ndarray

    shifts: np.ndarray | None = None
    """For each real block, how far its results and its sources lie beyond those of the tables."""

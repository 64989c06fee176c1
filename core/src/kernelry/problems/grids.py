"""Where the samples of a resampled axis lie among the original ones, in exact arithmetic."""

import math
from collections.abc import Callable
from fractions import Fraction
from typing import Self

import attrs
import numpy as np

_HALF = Fraction(1, 2)
_FINEST = 2**40

COORDINATES: dict[str, Callable[[int, int, int, Fraction], Fraction]] = {
    "half_pixel": lambda at, inputs, outputs, scale: (at + _HALF) / scale - _HALF,
    "asymmetric": lambda at, inputs, outputs, scale: at / scale,
    "align_corners": lambda at, inputs, outputs, scale: Fraction(
        at * max(inputs - 1, 1), max(outputs - 1, 1)
    ),
}
"""The position of an output, by ONNX's names. Each is a rising straight line in `at`."""

ROUNDINGS: dict[str, Callable[[int], int]] = {
    "floor": lambda unit: 0,
    "round_prefer_ceil": lambda unit: unit // 2,
}
"""What is added to a position, in parts of which `unit` make one, before it is rounded down."""


def as_fraction(scale: float) -> Fraction:
    """What a float stands for: 0.3 is 3/10, and so ties fall as they do on paper."""
    if scale > 1:
        return 1 / (1 / Fraction(scale)).limit_denominator(_FINEST)
    return Fraction(scale).limit_denominator(_FINEST)


@attrs.frozen
class Grid:
    """Output `o` lies at `(start + o * step) / unit`, or at the edge if that is beyond it.

    If `linear`, it is weighed from the inputs on either side. Else it is the one at or before it.
    """

    inputs: int
    outputs: int
    start: int
    step: int
    unit: int
    linear: bool

    @classmethod
    def of(
        cls, inputs: int, outputs: int, scale: Fraction, coordinates: str, rounding: str | None
    ) -> Self:
        first, second = (COORDINATES[coordinates](at, inputs, outputs, scale) for at in (0, 1))
        unit = math.lcm(first.denominator, second.denominator, 2)
        start = int(first * unit) + (ROUNDINGS[rounding](unit) if rounding else 0)
        return cls(inputs, outputs, start, int((second - first) * unit), unit, not rounding)

    @property
    def is_identity(self) -> bool:
        ends = [self.start + at * (self.step - self.unit) for at in (0, self.outputs - 1)]
        kept = all(0 <= drift < (1 if self.linear else self.unit) for drift in ends)
        return self.inputs == self.outputs and (kept or self.inputs == 1)

    def entries(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The output, the input and the weight of each entry of the matrix that is not zero."""
        outputs = np.arange(self.outputs)
        exact = np.int64 if max(self.outputs * self.step, self.inputs * self.unit) < 2**62 else "O"
        places = self.start + outputs.astype(exact) * self.step
        places = places.clip(0, (self.inputs - 1) * self.unit)
        below, rest = (places // self.unit).astype(np.int64), places % self.unit * self.linear
        weights = np.concatenate([self.unit - rest, rest]).astype(np.float64) / self.unit
        used = weights > 0
        return np.tile(outputs, 2)[used], np.concatenate([below, below + 1])[used], weights[used]

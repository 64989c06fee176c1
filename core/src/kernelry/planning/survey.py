"""Plans a `simd.survey.Survey`."""

from typing import Any

from kernelry.runtime.tally import EVERY_VALUE, Tally
from kernelry.solvers import counters

_ENOUGH = 8192  # values in a sample


def survey_arguments(name: str, values: int, prefix: str = "") -> dict[str, Any]:
    """Counting is slow, so of many values only a sample is counted: one in 64 at least."""
    rate = min(max(EVERY_VALUE * _ENOUGH // values, EVERY_VALUE // 64), EVERY_VALUE)
    return {f"{prefix}tally": counters(name, Tally.SIZE), f"{prefix}sample_rate": rate}

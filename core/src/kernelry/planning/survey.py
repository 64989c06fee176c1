"""Plans a `simd.survey.Survey`."""

from typing import Any

from kernelry.solvers import counters

_TALLY_WORDS = 258  # a count for each exponent of float32, the largest, and the reports
_ALWAYS = 1 << 16
_ENOUGH = 8192  # values in a sample


def survey_arguments(name: str, values: int) -> dict[str, Any]:
    """Counting is slow, so of many values only a sample is counted: one in 64 at least."""
    rate = max(_ALWAYS * _ENOUGH // values, _ALWAYS // 64)
    return {"tally": counters(name, _TALLY_WORDS), "sample_rate": rate}

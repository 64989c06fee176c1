"""Plans a `simd.survey.Survey`, and the exact solution that runs when it objects."""

from typing import Any

import attrs

from kernelry.problems import Problem
from kernelry.runtime.tally import EVERY_VALUE, Tally
from kernelry.solvers import Buffer, Context, Solution, counters

FALLBACK_BYTES = 192 << 10

_ENOUGH = 8192  # values in a sample


def survey_arguments(name: str, values: int, prefix: str = "") -> dict[str, Any]:
    """Counting is slow, so of many values only a sample is counted: one in 64 at least."""
    rate = min(max(EVERY_VALUE * _ENOUGH // values, EVERY_VALUE // 64), EVERY_VALUE)
    return {f"{prefix}tally": counters(name, Tally.SIZE), f"{prefix}sample_rate": rate}


def with_fallback(
    own: Solution,
    problem: Problem,
    context: Context,
    flag: Buffer,
    workspace: int | None = FALLBACK_BYTES,
) -> Solution:
    """`own`, and then, if that raises the flag, an exact solution within so many bytes.

    Where no packed constants need guarding, the two share scratch space of equal names, such as
    a weight gradient's partial sums. The fallback can then have the usual workspace, None.
    """
    # Planned as for one thread, so that the choice, and with it the bits, is the same for any.
    modest = attrs.evolve(context, prepared=False, threads=1, workspace_limit=workspace)
    fallback = modest.plan(problem, exact=True)
    if problem.constants:
        fallback = fallback.bind("fallback")
    return Solution.chain(own, fallback.only_if(flag))

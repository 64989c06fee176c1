"""The circumstances in which a problem is solved."""

from collections.abc import Callable
from typing import TYPE_CHECKING

import attrs

from kernelry.problems import Problem
from kernelry.solvers.solution import Solution

if TYPE_CHECKING:
    from kernelry.runtime.device import Device


@attrs.frozen
class Context:
    """What hooks are told beside the problem."""

    device: "Device"
    threads: int
    planner: Callable[[Problem, "Context", bool], Solution] = attrs.field(eq=False, repr=False)

    prepared: bool = False
    """Whether the constants are packed once (`kr.Conv`) or on every call (`kr.conv`)."""

    workspace_limit: int | None = None
    """Solutions that need more bytes than this are refused."""

    def plan(self, problem: Problem, *, exact: bool = False) -> Solution:
        """The best solution of a sub-problem, from any installed solver. Nothing is timed.

        With `exact`, only solvers that need no fallback compete, and only by their estimates.
        """
        return self.planner(problem, self, exact)

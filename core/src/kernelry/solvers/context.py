"""The circumstances in which a problem is solved."""

from typing import TYPE_CHECKING, Protocol

import attrs

from kernelry.problems import Problem
from kernelry.solvers.buffers import Buffer
from kernelry.solvers.solution import NativeStep, Solution

if TYPE_CHECKING:
    from kernelry.runtime.device import Device

_WORKSPACE_PER_THREAD = 2 << 20
_FALLBACK_BYTES = 192 << 10
_MOST_SLOWDOWN = 8


class Planner(Protocol):
    def plan(self, problem: Problem, context: "Context", exact: bool) -> Solution: ...

    def estimate(self, problem: Problem, context: "Context", exact: bool) -> float: ...


@attrs.frozen
class Context:
    """What hooks are told beside the problem."""

    device: "Device"
    threads: int
    planner: Planner = attrs.field(eq=False, repr=False)

    prepared: bool = False
    """Whether the constants are packed once (`kr.Conv`) or on every call (`kr.conv`)."""

    workspace_limit: int | None = None
    """Solutions that need more bytes than this are refused."""

    def room(self, problem: Problem) -> int:
        """The most workspace that a solution may need, unless the user names its solver."""
        if self.workspace_limit is not None:
            return self.workspace_limit
        data = sum(
            t.nbytes for name, t in problem.operands.items() if name not in problem.constants
        )
        return max(_WORKSPACE_PER_THREAD * self.threads, data)

    def plan(self, problem: Problem, *, exact: bool = False) -> Solution:
        """The best solution of a sub-problem, from any installed solver. Nothing is timed.

        With `exact`, only solvers that need no fallback compete, and only by their estimates.
        """
        return self.planner.plan(problem, self, exact)

    def estimate(self, problem: Problem, *, exact: bool = False) -> float:
        """The best estimate among the solvers that `plan` would ask."""
        return self.planner.estimate(problem, self, exact)

    def fallback(
        self, problem: Problem, flag: Buffer, workspace: int | None = _FALLBACK_BYTES
    ) -> Solution:
        """An exact solution, with little workspace if it can, that runs only if the flag is raised.

        With None, it has the usual workspace, and shares memory of equal names with the solution
        before it. That suits a weight gradient: it has large partial sums, and nothing packed.
        """
        # Planned as for one thread, so that the choice, and with it the bits, is the same for any.
        modest = attrs.evolve(self, prepared=False, threads=1, workspace_limit=workspace)
        exact, roomy = modest.plan(problem, exact=True), attrs.evolve(modest, workspace_limit=None)
        seconds = sum(step.seconds for step in exact.steps if isinstance(step, NativeStep))
        if seconds > _MOST_SLOWDOWN * roomy.estimate(problem, exact=True):
            exact = roomy.plan(problem, exact=True)  # Large windows need large tables.
        return (exact if workspace is None else exact.bind("fallback")).only_if(flag)

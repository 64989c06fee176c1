"""What a solver must do to conform."""

import contextlib
import itertools
from collections.abc import Iterable
from random import Random

import attrs

from kernelry.errors import ArgumentError
from kernelry.problems import Problem
from kernelry.runtime.devices import device_named
from kernelry.solvers import Refusal, registry
from kernelry.solvers.solver import Solver, format_config
from kernelry.testing.cases import Case, Effort, all_cases, rationed_cases
from kernelry.testing.draw import NothingAccepted, draw_problems
from kernelry.testing.harness import Fault, Harness
from kernelry.testing.isolation import isolated
from kernelry.testing.samples import samples_of

_MOST_FAULTS = 8


class ConformanceError(AssertionError):
    """A line for each fault: the solver, the config, the problem, and what went wrong."""


def check_solver(
    solver: str | int,
    problems: Iterable[Problem] | None = None,
    *,
    effort: Effort = Effort(),  # noqa: B008
    seed: int = 0,
) -> list[Case]:
    """Check a solver or a family, and return the cases that ran. Raises `ConformanceError`.

    Problems are drawn at random. Those that are given instead each get every config.
    """
    given = None if problems is None else list(problems)
    solvers = registry.installed().select(solver)
    cases = []
    for each in solvers:
        # Some of a family may need instructions that this machine lacks.
        with contextlib.suppress(*[NothingAccepted] * (len(solvers) > 1)):
            cases += _cases(each, given, effort, seed)
    if not cases:
        raise ArgumentError(f"solver={solver!r} accepts none of the problems, so nothing was run")
    for name in {case.problem.device for case in cases}:
        device_named(name).precompile(c.solution() for c in cases if c.problem.device == name)
    # An accelerator's driver does not survive a fork.
    apply = isolated if all(each.device == "cpu" for each in solvers) else map
    faults = (f"{case}: {fault}" for case, fault in zip(cases, apply(_fault_of, cases)) if fault)
    if found := list(itertools.islice(faults, _MOST_FAULTS)):
        raise ConformanceError("\n".join(found))
    return cases


def _cases(solver: Solver, given: list[Problem] | None, effort: Effort, seed: int) -> list[Case]:
    if given is not None:
        return [case for problem in given for case in all_cases(solver, problem)]
    drawn = list(itertools.islice(draw_problems(solver, seed), effort.problems))
    return rationed_cases(solver, drawn, effort, Random(seed))


def _fault_of(case: Case) -> str | None:
    try:
        _check_config(case)
        _check_results(case)
    except Fault as fault:
        return str(fault)
    except Exception as error:
        return f"it raised {type(error).__name__}: {error}"
    return None


def _check_config(case: Case) -> None:
    """The database must be able to bring the config back."""
    if case.solver.tunable:
        stored = case.solver.read_config(case.problem, case.context(), format_config(case.config))
        if isinstance(stored, Refusal):
            raise Fault(str(stored))


def _check_results(case: Case) -> None:
    device = case.context().device
    harnesses = [Harness(device, 1, "end"), Harness(device, 1, "start")]
    if device.kind == "cpu":
        harnesses += [Harness(device, 2, "end"), Harness(device, 3, "start")]
    if case.problem.replaceable():
        harnesses.append(attrs.evolve(harnesses[-1], in_place=True))
    ordinary, *unusual = samples_of(case.problem, case.solver.exact)

    first = harnesses[0].run(case, ordinary.inputs)
    if mismatch := ordinary.mismatch(first):
        raise Fault(mismatch)
    for harness in harnesses[1:]:
        again = harness.run(case, ordinary.inputs)
        if any(again[name].tobytes() != first[name].tobytes() for name in first):
            where = f"{harness.threads} threads" if harness.threads > 1 else "a second run"
            raise Fault(f"its bits changed {'in place' if harness.in_place else 'on ' + where}")
    # An outlier that such a solver never mixes in, as in a residual, leaves its usual error.
    slack = 0 if case.solver.exact else 2 * ordinary.error(first)
    for sample, harness in zip(unusual, itertools.cycle(harnesses)):
        if mismatch := sample.mismatch(harness.run(case, sample.inputs), slack):
            raise Fault(mismatch)

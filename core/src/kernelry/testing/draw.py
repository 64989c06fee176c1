"""Draws problems that a solver accepts, however few those are."""

import importlib
import pkgutil
from collections import Counter
from collections.abc import Iterator, Mapping
from random import Random
from typing import Any

from kernelry.errors import ArgumentError
from kernelry.problems import Problem
from kernelry.solvers.solver import Solver
from kernelry.testing import traits as all_traits
from kernelry.tuning.choose import context_for

_MODULES = [
    importlib.import_module(module.name)
    for module in pkgutil.iter_modules(all_traits.__path__, f"{all_traits.__name__}.")
]
_TRAITS = {primitive: module for module in _MODULES for primitive in module.PRIMITIVES}
_MOST_TRIES = 20_000


class NothingAccepted(ArgumentError):
    """A solver refused every problem that was drawn for it."""


def draw_problems(solver: Solver, seed: int = 0) -> Iterator[Problem]:
    """Problems without end, the same ones for the same seed.

    When the solver refuses a draw, the last problem that it accepted takes on the new traits one
    by one, as far as the solver goes along. So a narrow domain is explored quickly too.
    """
    if solver.primitive not in _TRAITS:
        raise ArgumentError(f"{solver.primitive} problems cannot be drawn; pass some as `problems`")
    kind, random = _TRAITS[solver.primitive], Random(seed)
    reasons = Counter[str]()

    def draw() -> dict[str, Any]:
        return {name: trait(random) for name, trait in kind.TRAITS.items()}

    def accepted(traits: Mapping[str, Any]) -> bool:
        if not (problem := kind.build(traits, solver.primitive, solver.device)):
            return False
        for prepared in False, True:
            if verdict := solver.is_applicable(problem, context_for(problem, prepared=prepared)):
                return True
            reasons[str(verdict)] += 1
        return False

    traits = next(filter(accepted, (draw() for _ in range(_MOST_TRIES))), None)
    if traits is None:
        ((reason, _),) = reasons.most_common(1)
        raise NothingAccepted(
            f"{solver.name} refused every drawn problem (most often: {reason}); pass some as "
            "`problems`"
        )
    while problem := kind.build(traits, solver.primitive, solver.device):
        yield problem
        fresh = draw()
        if accepted(fresh):
            traits = fresh
            continue
        for name, value in fresh.items():
            if accepted(traits | {name: value}):
                traits[name] = value

"""A registered solver: its identity, and its hooks with their defaults filled in."""

import contextvars
import json
import math
from collections.abc import Callable
from typing import Any

import attrs
import pluggy

from kernelry.errors import KernelryError
from kernelry.problems import Problem
from kernelry.solvers.context import Context
from kernelry.solvers.hookspecs import SolverHooks
from kernelry.solvers.refusal import Refusal, Verdict
from kernelry.solvers.solution import Solution

_MOST_NESTED = 2  # problems that one solver may work on at once: its own, and a part of that
_at_work: contextvars.ContextVar[frozenset[tuple[int, Problem]]] = contextvars.ContextVar(
    "at_work", default=frozenset()
)


class SolverError(KernelryError):
    """A solver's hook raised, or answered with nonsense."""


class _Manager(pluggy.PluginManager):
    """Passes over special attributes: inspecting those would be most of the time to load."""

    def parse_hookimpl_opts(self, plugin: object, name: str) -> Any:
        return None if name.startswith("__") else super().parse_hookimpl_opts(plugin, name)

    def parse_hookspec_opts(self, module_or_class: Any, name: str) -> Any:
        return None if name.startswith("__") else super().parse_hookspec_opts(module_or_class, name)


def manage(implementation: object, hooks: type) -> pluggy.HookRelay:
    """The hooks of one object alone: with `firstresult`, a shared manager would hide the others."""
    manager = _Manager("kernelry")
    manager.add_hookspecs(hooks)
    manager.register(implementation)
    manager.check_pending()
    return manager.hook


@attrs.frozen
class Solver:
    """Every method that calls a hook raises `SolverError` if the hook fails."""

    id: int
    name: str
    family: str
    primitive: str
    device: str
    version: int
    exact: bool
    falls_back: bool
    extras: frozenset[str]
    package: str
    _hooks: pluggy.HookRelay = attrs.field(eq=False, repr=False)

    @classmethod
    def wrap(cls, implementation: Any, id: int, package: str) -> "Solver":
        solver = cls(
            id,
            implementation.name,
            implementation.name.partition(".")[0],
            implementation.primitive,
            getattr(implementation, "device", "cpu"),
            getattr(implementation, "version", 1),
            exact := getattr(implementation, "exact", True),
            getattr(implementation, "falls_back", not exact),
            frozenset(getattr(implementation, "extras", ())),
            package,
            manage(implementation, SolverHooks),
        )
        for hook in "is_applicable", "get_solution":
            if not solver.implements(hook):
                raise ValueError(f"{solver.name} has no {hook} that is marked with @hookimpl")
        return solver

    def implements(self, hook: str) -> bool:
        return bool(getattr(self._hooks, hook).get_hookimpls())

    @property
    def tunable(self) -> bool:
        return self.implements("get_default_config")

    def would_recurse(self, problem: Problem) -> bool:
        """Whether a sub-plan, asked for by one of this solver's own hooks, must go elsewhere."""
        mine = [outer for id, outer in _at_work.get() if id == self.id]
        return problem in mine or len(mine) >= _MOST_NESTED

    def _call(self, hook: str, accept: Callable[[Any], Any], **arguments: Any) -> Any:
        """What `accept` makes of the hook's answer. It may raise too."""
        outside = _at_work.set(_at_work.get() | {(self.id, arguments["problem"])})
        try:
            return accept(getattr(self._hooks, hook)(**arguments))
        except Exception as error:
            message = f"{self.name} failed in {hook}: {type(error).__name__}: {error}"
            raise SolverError(message) from error
        finally:
            _at_work.reset(outside)

    def is_applicable(self, problem: Problem, context: Context) -> Verdict:
        if problem.primitive != self.primitive:
            return Refusal(f"needs primitive={self.primitive}, got {problem.primitive}")
        if context.device.kind != self.device:
            return Refusal(f"needs device={self.device}, got {context.device.kind}")
        if unknown := problem.extras - self.extras:
            return Refusal(f"needs a problem without {' or '.join(sorted(unknown))}")
        return self._call("is_applicable", _verdict, problem=problem, context=context)

    def default_config(self, problem: Problem, context: Context) -> Any:
        if not self.tunable:
            return None
        return self._call("get_default_config", _config, problem=problem, context=context)

    def search_space(self, problem: Problem, context: Context) -> list[Any]:
        """The default config, then the others."""
        others = self._call(
            "get_search_space",
            lambda space: [_config(config) for config in space or ()],
            problem=problem,
            context=context,
        )
        return list(dict.fromkeys([self.default_config(problem, context), *others]))

    def is_valid_config(self, problem: Problem, context: Context, config: Any) -> Verdict:
        answer: Any
        if self.implements("is_valid_config"):
            arguments = {"problem": problem, "context": context, "config": config}
            answer = self._call("is_valid_config", lambda verdict: verdict, **arguments)
        else:
            answer = config in self.search_space(problem, context)
        if isinstance(answer, Refusal):
            return answer
        return True if answer else Refusal("it is not among the solver's configs")

    def search(self, problem: Problem, context: Context, measure: Callable[[Any], float]) -> Any:
        return self._call("search", _config, problem=problem, context=context, measure=measure)

    def solution(self, problem: Problem, context: Context, config: Any) -> Solution:
        solution = self._call(
            "get_solution", _solution, problem=problem, context=context, config=config
        )
        return solution.keeping_subnormals() if problem.keeps_subnormals else solution

    def workspace(self, problem: Problem, context: Context, config: Any, solution: Solution) -> int:
        return self._call(
            "get_workspace_size",
            lambda size: solution.workspace(context.threads) if size is None else int(size),
            problem=problem,
            context=context,
            config=config,
        )

    def estimate(self, problem: Problem, context: Context, config: Any) -> float:
        """Seconds; infinity if the solver does not say."""
        return self._call(
            "estimate_seconds", _seconds, problem=problem, context=context, config=config
        )

    def read_config(self, problem: Problem, context: Context, text: str) -> Any | Refusal:
        """The config that `format_config` wrote, if it is still valid."""
        default = self.default_config(problem, context)
        if text == format_config(default):
            return default
        try:
            values = {name: _tupled(value) for name, value in json.loads(text).items()}
            config = type(default)(**values)
        except (ValueError, TypeError, AttributeError) as error:
            return Refusal(f"cannot read the config {text}: {error}")
        # 4.0 equals 4, but would reach a kernel as a float.
        same_types = all(
            type(value) is type(getattr(default, name, None)) for name, value in values.items()
        )
        mistyped = Refusal("a value has the wrong type")
        verdict = self.is_valid_config(problem, context, config) if same_types else mistyped
        if verdict:
            return config
        return Refusal(f"the config {text} is not valid for this problem: {verdict}")


def format_config(config: Any) -> str:
    return json.dumps({} if config is None else attrs.asdict(config), sort_keys=True)


def _tupled(value: Any) -> Any:
    return tuple(map(_tupled, value)) if isinstance(value, list) else value


def _verdict(answer: Any) -> Verdict:
    if isinstance(answer, Refusal):
        return answer
    if answer not in (True, False, None):
        raise TypeError(f"expected True or a Refusal, got {answer!r}")
    return True if answer else Refusal("refused without a reason")


def _config(answer: Any) -> Any:
    if not attrs.has(type(answer)):
        raise TypeError(f"expected an instance of a frozen attrs class, got {answer!r}")
    hash(answer), format_config(answer)  # Both are needed later, where a failure would be ours.
    return answer


def _solution(answer: Any) -> Solution:
    if not isinstance(answer, Solution):
        raise TypeError(f"expected a Solution, got {answer!r}")
    return answer


def _seconds(answer: Any) -> float:
    if answer is not None and not answer >= 0:
        raise ValueError(f"expected seconds or None, got {answer!r}")
    return math.inf if answer is None else float(answer)

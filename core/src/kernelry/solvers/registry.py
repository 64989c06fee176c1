"""Loads the plugins, and looks up what they registered."""

import functools
import importlib.metadata
import sys
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import attrs

from kernelry import problems
from kernelry.errors import ArgumentError, ArgumentTypeError, warn_once
from kernelry.problems import Problem
from kernelry.problems.notation import Reader
from kernelry.solvers import ids
from kernelry.solvers.hookspecs import DeviceKind, Notation, PluginHooks
from kernelry.solvers.solver import Solver, manage

_BUILT_IN = [kind for kind in vars(problems).values() if hasattr(kind, "primitive")]


@attrs.frozen
class Plugin:
    name: str
    package: str
    failure: str | None = None


class Registry:
    """Solvers in an order that does not depend on what was installed when."""

    def __init__(self) -> None:
        self.plugins: list[Plugin] = []
        self.solvers: list[Solver] = []
        self.tombstones: list[ids.Entry] = []
        self.problem_types: dict[str, type[Problem]] = {kind.primitive: kind for kind in _BUILT_IN}
        self.notations: list[Notation] = []
        self.device_kinds: dict[str, DeviceKind] = {}
        self.databases: list[Path] = []
        self._owners: dict[int, str] = {}

    def add(self, name: str, plugin: object, package: str = "") -> None:
        """Register all of a plugin, or raise and register none of it."""
        hooks = manage(plugin, PluginHooks)
        implementations = list(hooks.get_solvers() or ())
        manifest = hooks.get_manifest()
        family, entries = ids.read_manifest(Path(manifest)) if manifest else (None, [])
        if family and (owner := self._owners.get(ids.block_of(family))):
            raise ValueError(
                f"the ids of the family {family!r} already belong to the plugin {owner}"
            )
        solvers = _number(implementations, entries, package)
        problem_types = {kind.primitive: kind for kind in hooks.get_problem_types() or ()}
        device_kinds = {kind.name: kind for kind in hooks.get_device_kinds() or ()}
        notations = list(hooks.get_notations() or ())
        databases = [Path(path) for path in hooks.get_databases() or ()]

        if family:
            self._owners[ids.block_of(family)] = name
        self.solvers = sorted(self.solvers + solvers, key=lambda s: (ids.place_of(s.family), s.id))
        self.tombstones += [entry for entry in entries if entry.removed]
        self.problem_types = problem_types | self.problem_types
        self.device_kinds = device_kinds | self.device_kinds
        self.notations += notations
        self.databases += databases
        self.plugins.append(Plugin(name, package))

    def load(self, entry_points: Iterable[importlib.metadata.EntryPoint]) -> None:
        """Add each entry point's plugin. One that fails is reported, and the others go on."""
        # A family that is installed alone repeats the entry point of the bundled copy, which it
        # shadows. It sorts after "kernelry", so its package is the one that stays.
        found = [(point, point.dist.name if point.dist else "") for point in entry_points]
        unique = {point.value: (point, package) for point, package in sorted(found, key=_order)}
        for point, package in unique.values():
            try:
                self.add(point.name, point.load(), package)
            except (Exception, SystemExit) as error:
                failure = f"{type(error).__name__}: {error}"
                self.plugins.append(Plugin(point.name, package, failure))
                message = f"the plugin {point.name} of {package} was skipped: {failure}"
                warn_once(f"plugin {point.value}", message)

    @property
    def reader(self) -> Reader:
        """Reads problems of every primitive, in every notation."""
        return Reader(self.problem_types, {each.name: each.read for each in self.notations})

    def for_primitive(self, primitive: str) -> list[Solver]:
        return [solver for solver in self.solvers if solver.primitive == primitive]

    def select(self, wanted: str | int) -> list[Solver]:
        """The solver of a name or an id, or all solvers of a family."""
        if not isinstance(wanted, str | int):
            raise ArgumentTypeError(f"solver={wanted!r} must be a name, an id or a family's name")
        text = str(wanted)
        if solvers := [s for s in self.solvers if text in (s.name, s.family, str(s.id))]:
            return solvers
        for entry in self.tombstones:
            if text in (entry.name, str(entry.id)):
                raise ArgumentError(f"solver={wanted!r}: {entry.name} (id {entry.id}) was removed")
        families = ", ".join(dict.fromkeys(solver.family for solver in self.solvers))
        raise ArgumentError(
            f"solver={wanted!r} is not installed; use a family ({families}), or a name or id that "
            "`kernelry solvers` lists"
        )


def _order(found: tuple[importlib.metadata.EntryPoint, str]) -> tuple[Any, ...]:
    point, package = found
    return package != "kernelry", ids.place_of(point.name), package, point.value


def _number(implementations: list[Any], entries: list[ids.Entry], package: str) -> list[Solver]:
    unused = {entry.name: entry.id for entry in entries if not entry.removed}
    solvers = []
    for implementation in implementations:
        if (name := implementation.name) not in unused:
            raise ValueError(f"the solver {name!r} is given twice, or is not live in the manifest")
        solvers.append(Solver.wrap(implementation, unused.pop(name), package))
    return solvers


@functools.cache
def installed() -> Registry:
    """The registry of all installed plugins."""
    bundled = Path(__file__).parents[1] / "_bundled"
    if bundled.is_dir():
        sys.path.append(str(bundled))  # Last, so that a family's own package comes first.
    registry = Registry()
    registry.load(importlib.metadata.entry_points(group="kernelry"))
    return registry

"""Loads the plugins, and looks up what they registered."""

import functools
import importlib.metadata
import sys
from collections.abc import Callable, Iterable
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


@attrs.frozen
class Plugin:
    name: str
    package: str
    failure: str | None = None


@attrs.frozen(eq=False)
class _Source:
    """A plugin's solvers, which are loaded when one of its primitives is first needed."""

    plugin: Plugin
    primitives: frozenset[str]
    load: Callable[[], list[Solver]]


class Registry:
    """Solvers in an order that does not depend on what was installed when."""

    def __init__(self) -> None:
        self.tombstones: list[ids.Entry] = []
        self.notations: list[Notation] = []
        self.device_kinds: dict[str, DeviceKind] = {}
        self.databases: list[Path] = []
        self._added_types: dict[str, type[Problem]] = {}
        self._owners: dict[int, str] = {}
        self._sources: list[_Source] = []
        self._loaded: dict[_Source, list[Solver]] = {}
        self._failures: dict[Plugin, str] = {}

    def add(self, name: str, plugin: object, package: str = "") -> None:
        """Register all of a plugin, or raise and register none of it."""
        hooks = manage(plugin, PluginHooks)
        manifest = hooks.get_manifest()
        family, entries = ids.read_manifest(Path(manifest)) if manifest else (None, [])
        if family and (owner := self._owners.get(ids.block_of(family))):
            raise ValueError(
                f"the ids of the family {family!r} already belong to the plugin {owner}"
            )
        primitives = frozenset(hooks.get_primitives() or ())

        def load() -> list[Solver]:
            solvers = _number(list(hooks.get_solvers() or ()), entries, package)
            if primitives and (others := {solver.primitive for solver in solvers} - primitives):
                raise ValueError(f"get_primitives leaves out {', '.join(sorted(others))}")
            return solvers

        source = _Source(Plugin(name, package), primitives, load)
        loaded = {} if primitives else {source: load()}
        problem_types = {kind.primitive: kind for kind in hooks.get_problem_types() or ()}
        device_kinds = {kind.name: kind for kind in hooks.get_device_kinds() or ()}
        notations = list(hooks.get_notations() or ())
        databases = [Path(path) for path in hooks.get_databases() or ()]

        if family:
            self._owners[ids.block_of(family)] = name
        self._loaded |= loaded
        self._sources.append(source)
        self.tombstones += [entry for entry in entries if entry.removed]
        self._added_types = problem_types | self._added_types
        self.device_kinds = device_kinds | self.device_kinds
        self.notations += notations
        self.databases += databases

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
                self._sources.append(_Source(Plugin(point.name, package), frozenset(), list))
                self._report(self._sources[-1].plugin, error)

    def _report(self, plugin: Plugin, error: BaseException) -> None:
        self._failures[plugin] = failure = f"{type(error).__name__}: {error}"
        message = f"the plugin {plugin.name} of {plugin.package} was skipped: {failure}"
        warn_once(f"plugin {plugin}", message)

    def for_primitive(self, primitive: str | None) -> list[Solver]:
        """Its solvers; with None, those of all."""
        for source in self._sources:
            if source not in self._loaded and (not primitive or primitive in source.primitives):
                try:
                    self._loaded.setdefault(source, source.load())
                except (Exception, SystemExit) as error:
                    self._loaded[source] = []
                    self._report(source.plugin, error)
        solvers = (solver for source in self._sources for solver in self._loaded.get(source, ()))
        wanted = (solver for solver in solvers if primitive in (None, solver.primitive))
        return sorted(wanted, key=lambda solver: (ids.place_of(solver.family), solver.id))

    @property
    def solvers(self) -> list[Solver]:
        return self.for_primitive(None)

    @property
    def plugins(self) -> list[Plugin]:
        self.for_primitive(None)  # Some fail only when their solvers are loaded.
        plugins = (source.plugin for source in self._sources)
        return [attrs.evolve(plugin, failure=self._failures.get(plugin)) for plugin in plugins]

    @property
    def problem_types(self) -> dict[str, type[Problem]]:
        public = (getattr(problems, name) for name in problems.__all__)
        return self._added_types | {k.primitive: k for k in public if hasattr(k, "primitive")}

    @property
    def reader(self) -> Reader:
        """Reads problems of every primitive, in every notation."""
        return Reader(self.problem_types, {each.name: each.read for each in self.notations})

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

"""Verifies and times configs, for plain calls and for prepared layers alike."""

import contextlib
import functools
import math
import time
from collections.abc import Iterable
from typing import Any

import attrs

from kernelry.errors import KernelryError
from kernelry.problems import Problem
from kernelry.settings import log
from kernelry.solvers import Context, Solution
from kernelry.solvers.solver import Solver, SolverError, format_config
from kernelry.tuning.bench import Bench, Run
from kernelry.tuning.ranking import too_large

USES = (False, True)
"""The values of `Context.prepared`."""

_HOPELESS = 3.0  # times the best: by a timing
_HOPELESS_ESTIMATE = 10.0  # and by an estimate, which may be far off
_TOO_LONG_TO_TRY = 0.5  # seconds; a shorter run is cheap enough to prove an estimate wrong
_LONG_RUN = 0.02  # seconds; such a run outlasts a hiccup of the machine, and warms its own caches
_PROBES, _PROBE_SECONDS = 3, 1e-3
_FINAL_MARGINS = (8, 8, 3, 1.5, 1.5, 1.25, 1.25, 1.1, 1.1, 1.1, 1.1, 1.1)  # one for each round
_FINAL_SECONDS, _ALL_FINALS_SECONDS = 4e-3, 2.0
_FINALISTS = 4  # for each solver and use


@attrs.define(eq=False)
class Trial:
    """One solution. Noise only ever adds time, so the least of all its timings counts."""

    solution: Solution
    context: Context
    workspace: int
    estimate: float
    run: Run | None = None
    seconds: float = math.inf


@attrs.define(eq=False)
class Entry:
    """One config of a solver, with a trial for each use in which it can serve."""

    solver: Solver
    config: Any
    trials: dict[bool, Trial] = attrs.Factory(dict)

    status: str | None = None
    """As in a record, once it has had its turn."""

    note: str = ""

    def time(self, prepared: bool) -> float:
        return self.trials[prepared].seconds if prepared in self.trials else math.inf

    def fail(self, error: Exception) -> None:
        kind = "" if isinstance(error, KernelryError) else f"{type(error).__name__}: "
        self.status, self.note, self.trials = "failed", f"{kind}{error}", {}


class Contest:
    def __init__(self, problem: Problem, context: Context, room: float) -> None:
        """`room` is the most workspace that an entry may need."""
        self.problem, self._room, self._device = problem, room, context.device
        self.contexts = {use: attrs.evolve(context, prepared=use) for use in USES}
        self.entries: dict[tuple[Solver, Any], Entry] = {}

    @functools.cached_property
    def _bench(self) -> Bench:
        return Bench(self.problem, self._device)

    def enter(self, solver: Solver, config: Any) -> Entry:
        """Plan a config. If it cannot serve, its entry has no trials and a note that says why."""
        if (solver, config) not in self.entries:
            entry = self.entries[solver, config] = Entry(solver, config)
            try:
                for context in self.contexts.values():
                    self._plan(entry, context)
            except SolverError as error:
                entry.fail(error)
        return self.entries[solver, config]

    def _plan(self, entry: Entry, context: Context) -> None:
        problem, solver, config = self.problem, entry.solver, entry.config
        if not solver.is_applicable(problem, context):
            return
        is_default = config == solver.default_config(problem, context)
        if not (is_default or solver.is_valid_config(problem, context, config)):
            entry.note = f"the config {format_config(config)} is not valid for this problem"
            return
        solution = solver.solution(problem, context, config)
        if (workspace := solver.workspace(problem, context, config, solution)) > self._room:
            entry.note = too_large(workspace, self._room)
            return
        estimate = solver.estimate(problem, context, config) / context.threads
        # With nothing to pack, both uses are the same, and one trial serves them.
        same = (t for t in entry.trials.values() if t.solution == solution and not solution.prepare)
        entry.trials[context.prepared] = next(same, Trial(solution, context, workspace, estimate))

    def of(self, solver: Solver) -> list[Entry]:
        return [entry for entry in self.entries.values() if entry.solver == solver]

    def best(self, prepared: bool) -> float:
        return min((entry.time(prepared) for entry in self.entries.values()), default=math.inf)

    def measure(self, entries: Iterable[Entry], deadline: float = math.inf) -> bool:
        """Give each entry its turn. Returns whether all had it before the deadline."""
        waiting = [entry for entry in entries if entry.trials and not entry.status]
        with contextlib.suppress(Exception):  # A kernel at fault fails again in its own turn.
            self._device.precompile([t.solution for e in waiting for t in set(e.trials.values())])
        for entry in waiting:
            if time.monotonic() > deadline:
                return False
            bench = self._bench
            try:
                self._take_turn(entry, bench)
            except Exception as error:
                entry.fail(error)
                bench.restore_inputs()
            times = " and ".join(f"{entry.time(use):.3g}" for use in USES)
            log.info("%s %s: %s, %s s", entry.solver.name, entry.config, entry.status, times)
            self._release(entry.solver)
        return True

    def _take_turn(self, entry: Entry, bench: Bench) -> None:
        bests = {use: self.best(use) for use in entry.trials}
        if all(
            max(_HOPELESS_ESTIMATE * bests[use], _TOO_LONG_TO_TRY) < trial.estimate < math.inf
            for use, trial in entry.trials.items()
        ):
            least = min(trial.estimate for trial in entry.trials.values())
            entry.status, entry.note = "dropped", f"not run: estimated at {least:.2g} s"
            return
        entry.status, entry.note = "dropped", "far behind, so timed only once"
        for use, trial in entry.trials.items():
            if trial.run is None:
                trial.run = bench.load(trial.solution, trial.context)
                bench.verify(trial.run, entry.solver.exact)  # It is the warm-up too.
                trial.seconds = self._device.time(trial.run, 1)
            if trial.seconds < max(_HOPELESS * bests[use], _LONG_RUN):
                entry.status, entry.note = "timed", ""
                for _ in range(_PROBES if trial.seconds < _LONG_RUN else 1):
                    self._time(trial, _PROBE_SECONDS)

    def _time(self, trial: Trial, span: float) -> None:
        assert trial.run
        repeats = math.ceil(span / max(trial.seconds, 1e-6))
        trial.seconds = min(trial.seconds, self._device.time(trial.run, repeats))

    def _release(self, solver: Solver) -> None:
        """Unload all but the solver's finalists: each program holds its own packed weights."""
        entries, kept = self.of(solver), set[Trial]()
        for use in USES:
            trials = (entry.trials[use] for entry in entries if use in entry.trials)
            kept.update(sorted(trials, key=lambda trial: trial.seconds)[:_FINALISTS])
        for trial in {trial for entry in entries for trial in entry.trials.values()} - kept:
            trial.run = None

    def finals(self, deadline: float = math.inf) -> None:
        """Time the close ones by turns, so that a busy spell of the machine hits them alike."""
        deadline = min(deadline, time.monotonic() + _ALL_FINALS_SECONDS)
        for margin in _FINAL_MARGINS:
            bests = {use: self.best(use) for use in USES}
            close = {
                trial: entry
                for use in USES
                for entry in self.entries.values()
                if (trial := entry.trials.get(use)) and trial.seconds <= margin * bests[use]
            }
            for trial, entry in close.items():
                try:
                    if trial.run and entry.status == "timed":
                        if trial.seconds < _LONG_RUN:
                            trial.run()  # The last one has left its own data in the caches.
                        self._time(trial, _FINAL_SECONDS)
                except Exception as error:
                    entry.fail(error)
            if time.monotonic() > deadline:
                return

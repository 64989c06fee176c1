"""Find: checks and times the solvers of one problem, and stores what it learns."""

import json
import math
import time
from collections.abc import Iterable
from typing import Any

import attrs

from kernelry.errors import ArgumentError
from kernelry.problems import Problem
from kernelry.solvers import Context, Refusal
from kernelry.solvers.solver import Solver, SolverError, format_config
from kernelry.tuning import store
from kernelry.tuning.bench import check_room
from kernelry.tuning.contest import USES, Contest, Entry
from kernelry.tuning.ranking import records_of, unsolvable, workspace_limit
from kernelry.tuning.records import Key, Record
from kernelry.tuning.search import search as search_configs

_SEARCH_SHARE = 0.9  # of a budget; the rest is for the finals
_LONGEST_NOTE = 1000


@attrs.frozen
class Result:
    """One line of a ranking. A solver has two if each use is best served by another config."""

    problem: str
    solver: str
    family: str
    config: dict[str, Any]

    seconds: float | None
    """Of a whole call, as `kr.conv` makes it."""

    prepared_seconds: float | None
    """With the constants already packed, as in `kr.Conv`."""

    verified: bool
    workspace: int | None

    status: str
    """Either "timed", or "dropped" or "failed", with the reason in `note`."""

    note: str

    source: str
    """Either "measured" just now, or from the "database"."""


class Find:
    def __init__(
        self,
        problem: Problem,
        context: Context,
        solvers: Iterable[Solver],
        *,
        named: bool = False,
        limit: int | None = None,
    ) -> None:
        """With `limit`, only the first so many applicable solvers compete."""
        if problem.is_empty:
            raise ArgumentError(f"{problem} has an empty result, so there is nothing to time")
        check_room(problem, context.device)
        self._problem, self._context, self._key = problem, context, Key.of(problem, context)
        self._contest = Contest(problem, context, workspace_limit(problem, context, named))
        self._stored: dict[Solver, list[Record]] = {}  # Of all that compete: what is still valid.
        self._measured: dict[Solver, list[Record]] = {}
        self._reasons: dict[Solver, str] = {}
        records = store.lookup(self._key)
        for solver in solvers:
            if len(self._stored) != limit:
                self._admit(solver, records_of(solver, records))

    def _admit(self, solver: Solver, records: list[Record]) -> None:
        """Enter the solver's stored configs and its default for each use, if it applies."""
        problem, contest, valid = self._problem, self._contest, set[str]()
        try:
            for context in contest.contexts.values():
                if not (verdict := solver.is_applicable(problem, context)):
                    self._reasons[solver] = str(verdict)
                    continue
                default = contest.enter(solver, solver.default_config(problem, context))
                self._reasons[solver] = default.note
                for text in (record.config for record in records if record.status != "failed"):
                    config = solver.read_config(problem, context, text)
                    if not isinstance(config, Refusal) and contest.enter(solver, config).trials:
                        valid.add(text)
        except SolverError as error:
            entry = contest.entries[solver, None] = Entry(solver, None)
            entry.fail(error)
        if any(entry.trials or entry.status for entry in contest.of(solver)):
            whole = all(record.config in valid or record.status == "failed" for record in records)
            self._stored[solver] = records if whole else []

    def run(self, *, search: bool = False, budget: float = math.inf, force: bool = False) -> None:
        """Measure, unless the database already has all that is asked for."""
        start, contest = time.monotonic(), self._contest
        searched = {s for s, records in self._stored.items() if any(r.searched for r in records)}
        if force and search:
            searched.clear()
        to_search = [s for s in self._stored if search and _searchable(s) and s not in searched]
        if not self._stored or (all(self._stored.values()) and not to_search and not force):
            return
        # All are timed anew, since times from different days do not compare.
        contest.measure(sorted(contest.entries.values(), key=_promise))
        to_search.sort(key=lambda s: min(e.time(use) for e in contest.of(s) for use in USES))
        searched |= search_configs(contest, to_search, start + _SEARCH_SHARE * budget)
        contest.finals(start + budget)
        self._measured = {s: self._records_of(s, s in searched) for s in self._stored}
        if self._context.workspace_limit is None:  # Else better configs may have been kept out.
            store.save(self._key, self.records())

    def _records_of(self, solver: Solver, searched: bool) -> list[Record]:
        """The best config for either use, and all failures."""
        entries = self._contest.of(solver)
        kept = [entry for entry in entries if entry.status == "failed"]
        for use in USES:
            if serving := [entry for entry in entries if entry.status and use in entry.trials]:
                kept.append(min(serving, key=lambda entry: entry.time(use)))
        return [self._record(entry, searched) for entry in dict.fromkeys(kept)]

    def _record(self, entry: Entry, searched: bool) -> Record:
        assert entry.status
        call, prepared = (float(f"{entry.time(use):.4g}") for use in USES)
        return Record(
            self._key,
            entry.solver.name,
            entry.solver.version,
            format_config(entry.config),
            entry.status,
            call if call < math.inf else None,
            prepared if prepared < math.inf else None,
            searched,
            entry.note[:_LONGEST_NOTE].encode(errors="replace").decode(),
        )

    def records(self) -> list[Record]:
        return [r for records in (self._measured or self._stored).values() for r in records]

    def results(self) -> list[Result]:
        """The fastest whole call first, failures last."""
        if not self._stored:
            raise unsolvable(self._problem, self._reasons)
        workspaces = {
            (entry.solver.name, format_config(entry.config)): trial.workspace
            for entry in self._contest.entries.values()
            for trial in entry.trials.values()
        }
        return [
            Result(
                str(self._problem),
                r.solver,
                r.solver.partition(".")[0],
                json.loads(r.config),
                r.seconds,
                r.prepared_seconds,
                min(map(r.time, USES)) < math.inf,
                workspaces.get((r.solver, r.config)),
                r.status,
                r.note,
                "measured" if self._measured else "database",
            )
            for r in sorted(
                self.records(), key=lambda r: (r.status == "failed", *map(r.time, USES))
            )
        ]


def _searchable(solver: Solver) -> bool:
    return solver.tunable and (solver.implements("search") or solver.implements("get_search_space"))


def _promise(entry: Entry) -> float:
    """Likely winners go first, so that the others can be dropped early."""
    return min((trial.estimate for trial in entry.trials.values()), default=math.inf)

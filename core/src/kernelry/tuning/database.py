"""One SQLite file of tuning records.

Each operation has a connection of its own, so that threads and forked children share nothing.
"""

import contextlib
import os
import sqlite3
import threading
import time
from collections.abc import Iterable, Iterator
from pathlib import Path

import attrs

from kernelry.errors import KernelryError, warn_once
from kernelry.tuning.records import FIELDS, Key, Record

SCHEMA_VERSION = 1
_APPLICATION_ID = int.from_bytes(b"krly")
_SCHEMA = """CREATE TABLE records (
    problem TEXT NOT NULL,
    device TEXT NOT NULL,
    threads INTEGER NOT NULL,
    solver TEXT NOT NULL,
    version INTEGER NOT NULL,
    config TEXT NOT NULL,
    status TEXT NOT NULL,
    seconds REAL,
    prepared_seconds REAL,
    searched INTEGER NOT NULL,
    note TEXT NOT NULL,
    PRIMARY KEY (problem, device, threads, solver, version, config)
) WITHOUT ROWID"""
_OF_KEY = "problem = :problem AND device = :device AND threads = :threads"
_OF_GROUP = f"{_OF_KEY} AND solver = :solver AND version = :version"

# The last one is what a missing table or column gives.
_DAMAGE = sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB, sqlite3.SQLITE_ERROR
_READ_WAIT, _WRITE_WAIT = 0.5, 3.0  # seconds, for another process's lock

_locked: set[tuple[Path, bool]] = set()  # What timed out is not waited for again until it works.
_lock = threading.RLock()  # Held across a fork: a child would inherit SQLite's idea of a lock.
os.register_at_fork(
    before=_lock.acquire, after_in_parent=_lock.release, after_in_child=_lock.release
)


class DatabaseError(KernelryError):
    """A database cannot be read or written."""


class DamagedError(DatabaseError):
    """The file is no database of ours, or no longer one."""


@attrs.frozen
class Database:
    """Every method raises `DatabaseError` if the file cannot be used. Only writing creates it."""

    path: Path
    read_only: bool = False

    def read(self, key: Key | None = None) -> list[Record]:
        """The records of one key, or all, in order. Rows that make no sense are passed over."""
        records, faults = self._select(key)
        if faults:
            warn_once("storage", f"{self.path} has unreadable records; see `kernelry db check`")
        return records

    def check(self) -> list[str]:
        """What is wrong with single rows."""
        with self._transaction() as connection:
            if connection and (found := _pragma(connection, "integrity_check(1)")) != "ok":
                raise DamagedError(f"the tuning database {self.path} is damaged: {found}")
        return self._select(None)[1]

    def write(self, records: Iterable[Record]) -> None:
        """Replace the groups that these records belong to: all of them, or none."""
        rows = [record.fields() for record in records]
        with self._transaction(write=True) as connection:
            assert connection
            values = ", ".join(f":{name}" for name in FIELDS)
            connection.executemany(f"DELETE FROM records WHERE {_OF_GROUP}", rows)
            connection.executemany(f"INSERT OR REPLACE INTO records VALUES ({values})", rows)

    def delete(self, problem: str | None = None, solver: str | None = None) -> int:
        """Remove the records of a problem, of a solver or family, or all. Returns how many."""
        with self._transaction(write=True) as connection:
            assert connection
            return connection.execute(
                "DELETE FROM records WHERE (:problem IS NULL OR problem = :problem) AND "
                "(:solver IS NULL OR solver = :solver OR instr(solver, :solver || '.') = 1)",
                {"problem": problem, "solver": solver},
            ).rowcount

    def set_aside(self) -> Path | None:
        """Rename a damaged file, so that a new one can start. Returns its new path."""
        aside = self.path.with_name(f"{self.path.name}.damaged-{time.time_ns()}")
        with _lock, contextlib.suppress(DatabaseError, OSError):
            try:
                self.check()  # Another process may have started the new one already.
            except DamagedError:
                return self.path.rename(aside)
        return None

    def _select(self, key: Key | None) -> tuple[list[Record], list[str]]:
        query = f"SELECT * FROM records WHERE {_OF_KEY if key else 1} ORDER BY 1, 2, 3, 4, 5, 6"
        values = attrs.asdict(key) if key else {}
        records, faults = [], []
        with self._transaction() as connection:
            for row in connection.execute(query, values) if connection else ():
                try:
                    records.append(Record.from_fields(**row))
                except (TypeError, ValueError) as error:
                    faults.append(f"{row[3]} for {row[0]}: {error.args[0]}")
        return records, faults

    @contextlib.contextmanager
    def _transaction(self, write: bool = False) -> Iterator[sqlite3.Connection | None]:
        """A reader gets None while the database is yet to be created."""
        try:
            with _lock, contextlib.ExitStack() as stack:
                if write or self.read_only or self.path.exists():
                    connection = stack.enter_context(contextlib.closing(self._connect(write)))
                    connection.execute("BEGIN IMMEDIATE" if write else "BEGIN")
                    yield connection if self._has_table(connection, create=write) else None
                    connection.commit()
                else:
                    yield None
                _locked.discard((self.path, write))
        except (sqlite3.Error, OSError, UnicodeError) as error:
            code = getattr(error, "sqlite_errorcode", 0) & 0xFF
            if code == sqlite3.SQLITE_BUSY:
                _locked.add((self.path, write))
            if code in _DAMAGE or isinstance(error, UnicodeDecodeError):
                raise DamagedError(f"the tuning database {self.path} is damaged: {error}") from None
            verb = "written" if write else "read"
            raise DatabaseError(
                f"the tuning database {self.path} cannot be {verb}: {error}"
            ) from None

    def _connect(self, write: bool) -> sqlite3.Connection:
        if write:
            self.path.parent.mkdir(parents=True, exist_ok=True)
        # A reader needs "rw" to undo the half-done write of a process that was killed.
        mode = "ro" if self.read_only else "rwc" if write else "rw"
        wait = 0 if (self.path, write) in _locked else _WRITE_WAIT if write else _READ_WAIT
        uri = f"{self.path.absolute().as_uri()}?mode={mode}"
        connection = sqlite3.connect(uri, wait, isolation_level=None, uri=True)
        connection.row_factory = sqlite3.Row
        connection.text_factory = bytes.decode  # Its error tells damage from other trouble.
        return connection

    def _has_table(self, connection: sqlite3.Connection, create: bool) -> bool:
        if not connection.execute("SELECT count(*) FROM sqlite_master").fetchone()[0]:
            if create:
                connection.execute(_SCHEMA)
                connection.execute(f"PRAGMA application_id = {_APPLICATION_ID}")
                connection.execute(f"PRAGMA user_version = {SCHEMA_VERSION}")
            return create
        if _pragma(connection, "application_id") != _APPLICATION_ID:
            raise DamagedError(f"{self.path} is not a tuning database of kernelry")
        if (version := _pragma(connection, "user_version")) != SCHEMA_VERSION:
            raise DatabaseError(
                f"the tuning database {self.path} has schema version {version}, and this release "
                f"reads version {SCHEMA_VERSION}; upgrade kernelry, or set another KERNELRY_HOME"
            )
        return True


def _pragma(connection: sqlite3.Connection, name: str) -> int | str:
    return connection.execute(f"PRAGMA {name}").fetchone()[0]

"""The records that calls see: the user's over those that plugins ship.

Trouble with a file costs one warning here, and never an error.
"""

import os
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING

from kernelry import settings
from kernelry.errors import KernelryError, warn_once
from kernelry.runtime.memo import forget_plans
from kernelry.solvers import registry
from kernelry.tuning.records import Key, Record

if TYPE_CHECKING:
    from kernelry.tuning.database import Database

_unsaved: dict[tuple[Path | None, Key], list[Record]] = {}  # Lasts as long as the process.


def user_path() -> Path:
    try:
        return settings.data_folder() / "tuning.sqlite"
    except RuntimeError as error:  # from pathlib
        raise KernelryError(f"{error} Set KERNELRY_HOME to keep tuning records.") from None


def lookup(key: Key) -> list[Record]:
    """Of each solver and version, the records from the first place that has any."""
    path = _user_path_if_any()
    layers = [_unsaved.get((path, key), [])]
    if path and os.path.exists(path):  # noqa: PTH110 (pathlib raises for a forbidden folder)
        layers.append(_read(path, key, read_only=False))
    layers += [_read(system, key, read_only=True) for system in registry.installed().databases]
    return _overlay(*layers)


def save(key: Key, records: list[Record]) -> None:
    """Replace what the user has of these solvers: in the file, or else in memory."""
    path = _user_path_if_any()
    records = _overlay(records, _unsaved.pop((path, key), []))
    if not (path and _attempt(path, lambda database: database.write(records))):
        _unsaved[path, key] = records
    forget_plans()


def _user_path_if_any() -> Path | None:
    try:
        return user_path()
    except KernelryError as error:
        warn_once("storage", str(error))
        return None


def _overlay(*layers: list[Record]) -> list[Record]:
    records: list[Record] = []
    for layer in layers:
        hidden = {record.group for record in records}
        records += [record for record in layer if record.group not in hidden]
    return records


def _read(path: Path, key: Key, read_only: bool) -> list[Record]:
    records: list[Record] = []
    _attempt(path, lambda database: records.extend(database.read(key)), read_only)
    return records


def _attempt(path: Path, action: Callable[["Database"], None], read_only: bool = False) -> bool:
    # Imported here, so that a program that has no database does not wait for sqlite3.
    from kernelry.tuning.database import DamagedError, Database, DatabaseError

    database = Database(path, read_only)
    try:
        action(database)
    except DatabaseError as error:
        if isinstance(error, DamagedError) and not read_only and (aside := database.set_aside()):
            warn_once("storage", f"{error}; it was set aside as {aside.name}")
            return _attempt(path, action)
        warn_once("storage", f"{error}; going on without it")
        return False
    return True

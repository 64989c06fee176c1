"""Tuning records as text: a header, then one JSON object a line, in order."""

import functools
import json
from collections.abc import Iterable
from typing import Any, TextIO

from kernelry.errors import ArgumentError
from kernelry.solvers import registry
from kernelry.tuning.database import Database
from kernelry.tuning.records import FIELDS, Record

FORMAT, VERSION = "kernelry tuning records", 1

_LONGEST_LINE = 100_000


def as_json(record: Record) -> dict[str, Any]:
    return record.fields() | {"config": json.loads(record.config)}


def dump(records: Iterable[Record]) -> str:
    ordered = sorted(records, key=lambda record: (record.group, record.config))
    lines = [{"format": FORMAT, "version": VERSION}, *map(as_json, ordered)]
    return "".join(json.dumps(line) + "\n" for line in lines)


def parse(file: TextIO, name: str) -> list[Record]:
    """All records of an export, or an error that names the first bad line."""
    records, started = [], False
    for number, line in enumerate(iter(functools.partial(file.readline, _LONGEST_LINE), ""), 1):
        if not (text := line.lstrip("\ufeff").strip()) or text.startswith("#"):
            continue
        try:
            if len(line) == _LONGEST_LINE:
                raise ValueError(f"a line must have under {_LONGEST_LINE:,} characters")
            fields = json.loads(text) if text.startswith("{") else {}
            if "format" in fields or not started:  # Exports that were joined have several headers.
                _check_header(fields)
                started = True
            else:
                records.append(_record(fields))
        except (TypeError, ValueError, RecursionError) as error:
            raise ArgumentError(f"{name}, line {number}: {_reason(error)}") from None
    if not started:
        raise ArgumentError(f"{name} is empty; give a file that `kernelry db export` wrote")
    return records


def merge(database: Database, records: list[Record]) -> int:
    """Imported records replace a solver's own, unless only those come from a search."""
    searched = {record.group for record in database.read() if record.searched}
    searched -= {record.group for record in records if record.searched}
    taken = {(r.group, r.config): r for r in records if r.group not in searched}
    database.write(taken.values())
    return len(taken)


def _check_header(fields: dict[str, Any]) -> None:
    if fields.get("format") != FORMAT:
        raise ValueError("expected the header that `kernelry db export` writes, in UTF-8")
    if (version := fields.get("version")) != VERSION:
        raise ValueError(
            f"this export has version {version!r}, and this release reads version {VERSION}; "
            "upgrade kernelry"
        )


def _record(fields: dict[str, Any]) -> Record:
    if missing := [name for name in FIELDS if name not in fields]:
        raise ValueError(f"a record is a JSON object, and this one lacks {', '.join(missing)}")
    if unknown := [name for name in fields if name not in FIELDS]:
        raise ValueError(f"a record has no field {unknown[0]!r}")
    problem, reader = fields["problem"], registry.installed().reader
    # A primitive whose plugin is not installed here cannot be checked, and is kept as it is.
    if isinstance(problem, str) and problem.partition(" ")[0] in reader.problem_types:
        problem = reader.read(problem)[0].key
    json.dumps(fields, ensure_ascii=False).encode()  # JSON can spell what is no Unicode.
    fields |= {"problem": problem, "config": json.dumps(fields["config"])}
    return Record.from_fields(**fields)


def _reason(error: Exception) -> str:
    if isinstance(error, json.JSONDecodeError):
        return f"not JSON at column {error.colno}: {error.msg}"
    return str(error if isinstance(error, UnicodeError) else error.args[0])

"""`kernelry db`."""

import collections
import json
from typing import TextIO

import click

from kernelry.cli import output
from kernelry.cli.options import json_option, read_words, text_file
from kernelry.errors import KernelryError
from kernelry.runtime.memo import forget_plans
from kernelry.solvers import registry
from kernelry.tuning import exchange, store
from kernelry.tuning.database import DamagedError, Database, DatabaseError
from kernelry.tuning.records import Record

_problems = click.argument("words", metavar="[PROBLEM]...", nargs=-1)


def databases() -> list[Database]:
    """The user's, then those that plugins ship."""
    shipped = [Database(path, read_only=True) for path in registry.installed().databases]
    return [Database(store.user_path()), *shipped]


@click.group()
def db() -> None:
    """List, move, check or clear the tuning records."""


@db.command("list")
@_problems
@json_option
def list_(words: tuple[str, ...], as_json: bool) -> None:
    """List the records of some problems, or all."""
    keys = {problem.key for problem in read_words(words)}
    found = [
        ("system" if database.read_only else "user", record)
        for database in databases()
        for record in database.read()
        if not keys or record.key.problem in keys
    ]
    if as_json:
        output.show_json(
            [exchange.as_json(record) | {"origin": origin} for origin, record in found]
        )
        return
    groups = collections.defaultdict(list)
    for origin, record in found:
        groups[record.key].append((origin, record))
    for key, group in sorted(groups.items()):
        output.say(key.problem)
        output.say(f"on {key.device}, threads={key.threads}")
        output.show_table(
            ["solver", ">call", ">prepared", "status", "origin", "config"],
            [
                [
                    record.solver,
                    output.format_seconds(record.seconds),
                    output.format_seconds(record.prepared_seconds),
                    _status(record),
                    origin,
                    output.format_config(json.loads(record.config)),
                ]
                for origin, record in sorted(group, key=lambda pair: pair[1].time(False))
            ],
        )
        output.say()
    if not found:
        output.tell("No records; `kernelry find` makes some.")


@db.command()
@click.argument("file", type=click.Path(dir_okay=False, allow_dash=True), default="-")
def export(file: str) -> None:
    """Write the user's records as text, to FILE or standard output."""
    text = exchange.dump(Database(store.user_path()).read())
    with click.open_file(file, "w", encoding="utf-8") as stream:
        stream.write(text)


@db.command("import")
@click.argument("file", type=text_file)
def import_(file: TextIO) -> None:
    """Merge an export into the user's records: all of it, or nothing."""
    records = exchange.parse(file, getattr(file, "name", "-"))
    taken = exchange.merge(_mended(), records)
    forget_plans()
    output.say(f"Imported {taken} of {len(records)} records.")


@db.command()
def check() -> None:
    """Look for damage, and count the records that are not in use."""
    faults = []
    for database in databases():
        try:
            faults += (bad := [f"{database.path}: {fault}" for fault in database.check()])
            if not bad:
                records = database.read()
                unused = sum(_unused(record) is not None for record in records)
                output.say(
                    f"{database.path}: {len(records)} records, {unused} of them for solvers or "
                    "versions that are not installed"
                )
        except DatabaseError as error:
            faults.append(str(error))
    for fault in faults:
        output.say(fault)
    if faults:
        raise KernelryError(
            "the check failed; `kernelry db export` saves what can be read of the user's records, "
            "and `kernelry db clear` starts afresh"
        )


@db.command()
@_problems
@click.option("--solver", help="Only the records of this solver or family, installed or not.")
def clear(words: tuple[str, ...], solver: str | None) -> None:
    """Remove the user's records of some problems, or all."""
    keys = [problem.key for problem in read_words(words)]
    if solver and solver.isdecimal():
        solver = registry.installed().select(solver)[0].name
    database, removed = _mended(), 0
    if database.path.exists():
        removed = sum(database.delete(key, solver) for key in keys or (None,))
    forget_plans()
    output.say(f"Removed {removed} records.")


def _mended() -> Database:
    database = Database(store.user_path())
    try:
        database.check()
    except DamagedError as error:
        if not (aside := database.set_aside()):
            raise
        output.tell(f"Warning: {error}; it was set aside as {aside.name}")
    return database


def _unused(record: Record) -> str | None:
    versions = {solver.name: solver.version for solver in registry.installed().solvers}
    if record.solver not in versions:
        return "not installed"
    return None if record.version == versions[record.solver] else "other version"


def _status(record: Record) -> str:
    searched = record.searched and record.status == "timed"
    return _unused(record) or ("searched" if searched else record.status)

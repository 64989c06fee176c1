"""Writes to the terminal. Text from users, files and plugins is never markup or control codes."""

import json
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import click
from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

_UNWRAPPED = 100_000  # columns: a file or a pipe gets each row on one line


def printable(value: object) -> str:
    text = str(value).replace("\n", " ")
    return "".join(c if c.isprintable() else c.encode("unicode_escape").decode() for c in text)


def say(line: object = "") -> None:
    """A line of the result. It is never wrapped, so that a problem can be copied from it."""
    click.echo(printable(line))


def tell(line: object) -> None:
    """Progress or a warning."""
    click.echo(printable(line), err=True)


def show_json(items: Sequence[Mapping[str, Any]]) -> None:
    click.echo(json.dumps(items, indent=2, allow_nan=False))


def show_table(headers: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """A header that starts with ">" has its column aligned to the right."""
    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, collapse_padding=True)
    for header in headers:
        if header.startswith(">"):
            table.add_column(header[1:], justify="right", no_wrap=True)
        else:
            table.add_column(header, overflow="fold", no_wrap=header == "solver")
    for row in rows:
        table.add_row(*(Text(printable(cell)) for cell in row))
    console = Console()
    if not console.is_terminal:
        console.width = _UNWRAPPED
    with console.capture() as capture:
        console.print(table)
    for line in capture.get().splitlines():
        click.echo(line.rstrip())


def format_seconds(seconds: float | None) -> str:
    if seconds is None:
        return "-"
    unit, size = ("s", 1) if seconds >= 1 else ("ms", 1e-3) if seconds >= 1e-3 else ("us", 1e-6)
    return f"{seconds / size:.{2 if seconds < 100 * size else 0}f} {unit}"


def format_bytes(count: int | None) -> str:
    if not count:
        return "-"
    return f"{count / 2**20:,.1f} MiB" if count >= 2**20 else f"{-(-count // 2**10)} KiB"


def format_config(config: Mapping[str, Any]) -> str:
    return " ".join(f"{name}={str(value).replace(' ', '')}" for name, value in config.items())

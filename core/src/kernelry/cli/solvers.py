"""`kernelry solvers`."""

import click

from kernelry.cli import output
from kernelry.cli.options import json_option
from kernelry.solvers import registry

_COLUMNS = ("id", "name", "family", "primitive", "device", "package")
_DETAILS = ("version", "exact", "tunable")


@click.command()
@json_option
def solvers(as_json: bool) -> None:
    """List the installed solvers.

    Plugins that failed to load are reported on standard error, with the reason.
    """
    found = registry.installed().solvers
    if as_json:
        output.show_json([{name: getattr(s, name) for name in _COLUMNS + _DETAILS} for s in found])
    else:
        output.show_table(_COLUMNS, [[getattr(s, name) for name in _COLUMNS] for s in found])

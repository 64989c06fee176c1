"""The `kernelry` command. Each of its subcommands has a module here."""

import warnings
from typing import Any

import click

from kernelry.cli.db import db
from kernelry.cli.doctor import doctor
from kernelry.cli.explain import explain
from kernelry.cli.find import find
from kernelry.cli.output import printable, tell
from kernelry.cli.solvers import solvers
from kernelry.cli.tune import tune
from kernelry.errors import KernelryError
from kernelry.settings import log


class _Commands(click.Group):
    def invoke(self, context: click.Context) -> Any:
        """Show each warning and error as one message. KERNELRY_LOG=1 adds the traceback."""
        with warnings.catch_warnings():
            warnings.showwarning = lambda message, *_: tell(f"Warning: {message}")
            try:
                return super().invoke(context)
            except (click.ClickException, click.Abort, click.exceptions.Exit, BrokenPipeError):
                raise
            except Exception as error:
                log.info("the command failed", exc_info=True)
                kind = "" if isinstance(error, KernelryError) else f"{type(error).__name__}: "
                raise click.ClickException(printable(f"{kind}{error}")) from None


@click.group(
    cls=_Commands,
    commands=[find, tune, explain, solvers, db, doctor],
    context_settings={"help_option_names": ["-h", "--help"]},
)
@click.version_option(package_name="kernelry")
def main() -> None:
    """Find, tune and inspect the solvers behind kernelry's operators.

    \b
    A PROBLEM is written like the call:
      kernelry find "conv x=1x64x56x56 w=64x64x3x3 padding=1 layout=NHWC"
    """

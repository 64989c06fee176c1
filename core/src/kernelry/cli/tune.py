"""`kernelry tune`."""

import functools
from typing import Any

import click

from kernelry.cli.find import force_option, limit_option, rank_each
from kernelry.cli.options import takes_problems
from kernelry.problems import Problem
from kernelry.tuning import api


@click.command()
@takes_problems
@click.option(
    "--budget",
    type=click.FloatRange(0),
    metavar="SECONDS",
    help="End each problem's search after so long. Default: try every config.",
)
@force_option
@limit_option
def tune(problems: list[Problem], as_json: bool, **options: Any) -> None:
    """Like find, with a search over each solver's configs."""
    rank_each(problems, functools.partial(api.tune, **options), options["solver"], as_json)

"""`kernelry find`."""

import functools
from collections.abc import Callable
from typing import Any

import attrs
import click

from kernelry.cli import output
from kernelry.cli.options import takes_problems
from kernelry.errors import KernelryError
from kernelry.problems import Problem
from kernelry.tuning import api
from kernelry.tuning.choose import check_solver_name
from kernelry.tuning.find import Result

force_option = click.option("--force", is_flag=True, help="Measure again what is stored.")
limit_option = click.option(
    "--limit", type=click.IntRange(1), help="Only the first so many solvers that apply."
)


@click.command()
@takes_problems
@force_option
@limit_option
def find(problems: list[Problem], as_json: bool, **options: Any) -> None:
    """Check and time every solver, and store the ranking."""
    rank_each(problems, functools.partial(api.find, **options), options["solver"], as_json)


def rank_each(
    problems: list[Problem],
    rank: Callable[[Problem], list[Result]],
    solver: str | None,
    as_json: bool,
) -> None:
    """In a list, a problem that cannot be solved is reported, and the others go on."""
    check_solver_name(solver)  # A misspelt name is one error, not one for each problem.
    problems, everything, failed = list(dict.fromkeys(problems)), list[Result](), 0
    for number, problem in enumerate(problems, 1):
        if len(problems) > 1:
            output.tell(f"[{number}/{len(problems)}] {problem}")
        try:
            results = rank(problem)
        except KernelryError as error:
            if len(problems) == 1:
                raise
            output.tell(f"Error: {error}")
            results = []
        failed += not any(result.verified for result in results)
        everything += results
        if results and not as_json:
            _show(results)
    if as_json:
        output.show_json([attrs.asdict(result) for result in everything])
    if failed:
        raise KernelryError(
            f"no solver gave a right result for {failed} of {len(problems)} problems"
        )


def _show(results: list[Result]) -> None:
    output.say(results[0].problem)
    output.show_table(
        ["solver", ">call", ">prepared", ">workspace", "check", "config"],
        [
            [
                result.solver,
                output.format_seconds(result.seconds),
                output.format_seconds(result.prepared_seconds),
                output.format_bytes(result.workspace),
                "ok" if result.verified else result.status,
                output.format_config(result.config),
            ]
            for result in results
        ],
    )
    for result in results:
        if result.note:
            config = output.format_config(result.config)
            output.say(f"{result.solver} {config}".strip() + f": {result.note}")
    if results[0].source == "database":
        output.say("These are stored times; --force measures again.")
    output.say()

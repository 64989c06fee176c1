"""`kernelry explain`."""

from typing import Any

import attrs
import click

from kernelry.cli import output
from kernelry.cli.options import takes_problems
from kernelry.problems import Problem
from kernelry.tuning import api
from kernelry.tuning.explain import Explanation, Option


@click.command()
@takes_problems
def explain(problems: list[Problem], as_json: bool, **options: Any) -> None:
    """Show the choice of solver and its reasons; run nothing."""
    explanations = [api.explain(problem, **options) for problem in problems]
    if as_json:
        output.show_json([_as_json(explanation) for explanation in explanations])
    else:
        for explanation in explanations:
            _show(explanation)


def _as_json(explanation: Explanation) -> dict[str, Any]:
    first = explanation.ranking[0] if explanation.ranking else None
    return {
        "problem": str(explanation.problem),
        **explanation.problem.summary(),
        "solver": first and first.solver,
        "config": first and first.config,
        "source": first and first.source,
        "ranking": [attrs.asdict(option) for option in explanation.ranking],
        "prepared_ranking": [attrs.asdict(option) for option in explanation.prepared_ranking],
        "refusals": explanation.refusals,
    }


def _show(explanation: Explanation) -> None:
    output.say(explanation.problem)
    for name, value in explanation.problem.summary().items():
        if value is not None:
            output.say(f"  {name:<11} {value}")
    _show_ranking("A call", explanation.ranking)
    if explanation.problem.constants:
        _show_ranking("A prepared layer", explanation.prepared_ranking)
    output.say()
    for solver, reason in explanation.refusals.items():
        output.say(f"{solver} refuses: {reason}")
    if explanation.refusals:
        output.say()


def _show_ranking(use: str, ranking: list[Option]) -> None:
    output.say()
    if not ranking:
        output.say(f"{use} runs no solver.")
        return
    origin = "the database" if ranking[0].source == "database" else "its estimate"
    output.say(f"{use} runs {ranking[0].solver}, by {origin}.")
    output.show_table(
        ["solver", ">time", "from", ">workspace", "config"],
        [
            [
                option.solver,
                output.format_seconds(option.seconds),
                option.source,
                output.format_bytes(option.workspace),
                output.format_config(option.config),
            ]
            for option in ranking
        ],
    )
    for option in ranking:
        if option.failure:
            output.say(f"{option.solver} failed in Find: {option.failure}")

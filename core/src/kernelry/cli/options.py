"""The arguments and options that several commands share."""

import functools
from collections.abc import Callable, Sequence
from typing import Any, TextIO

import click

from kernelry.errors import ArgumentError
from kernelry.problems import Problem
from kernelry.problems.notation import read_fields
from kernelry.runtime.threads import set_num_threads
from kernelry.solvers import registry

Command = Callable[..., None]

json_option = click.option("--json", "as_json", is_flag=True, help="Print one JSON list.")

text_file = click.File(encoding="utf-8-sig", errors="replace")


def takes_problems(command: Command) -> Command:
    """Gives a command `problems`, `solver`, `workspace_limit` and `as_json`."""

    @click.argument("words", metavar="[PROBLEM]...", nargs=-1)
    @click.option(
        "--file",
        "files",
        type=text_file,
        multiple=True,
        help="Read problems from a list; - is standard input.",
    )
    @click.option(
        "--set",
        "changes",
        metavar="FIELD=VALUE",
        multiple=True,
        help="Change a field of every problem, such as layout=NHWC.",
    )
    @click.option("--batch", type=click.IntRange(1), help="Change every problem's batch size.")
    @click.option("--training", is_flag=True, help="Add the gradients of every problem.")
    @click.option("--solver", help="Only this solver (a name or an id) or family.")
    @click.option("--threads", type=click.IntRange(1), help="CPU threads. Default: all.")
    @click.option(
        "--workspace-limit",
        type=click.IntRange(0),
        metavar="BYTES",
        help="Only configs that need no more. Nothing is stored.",
    )
    @json_option
    @functools.wraps(command)
    def with_problems(
        words: Sequence[str],
        files: Sequence[TextIO],
        changes: Sequence[str],
        batch: int | None,
        training: bool,
        threads: int | None,
        **options: Any,
    ) -> None:
        if threads:
            set_num_threads(threads)
        problems = read_words(words)
        for file in files:
            problems += registry.installed().reader.read_file(file, getattr(file, "name", "-"))
        if not problems:
            raise ArgumentError(
                'no problem was given; write one, like "conv x=1x64x56x56 w=64x64x3x3 padding=1", '
                "or name a --file that lists some"
            )
        fields = read_fields(" ".join(changes))
        problems = [_changed(problem, fields, batch) for problem in problems]
        if training:
            problems = [each for problem in problems for each in (problem, *problem.gradients())]
        command(problems=problems, **options)

    return with_problems


def read_words(words: Sequence[str]) -> list[Problem]:
    """Quotes are optional: arguments run on until one starts with the name of a primitive."""
    reader, texts = registry.installed().reader, list[str]()
    for word in words:
        starts = word.strip().partition(" ")[0].lower() in reader.first_words
        if texts and not starts:
            texts[-1] += f" {word}"
        else:
            texts.append(word)
    return [problem for text in texts for problem in reader.read(text)]


def _changed(problem: Problem, changes: dict[str, str], batch: int | None) -> Problem:
    problem = problem.from_fields(problem.fields() | changes)
    if batch and "strides" in problem.extras:
        raise ArgumentError(
            f"--batch cannot change {problem}, whose strides hold for its own batch"
        )
    return problem.with_batch(batch) if batch else problem

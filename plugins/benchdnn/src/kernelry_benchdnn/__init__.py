"""Reads benchdnn's descriptors of convolution, pooling and batchnorm, such as `ic3ih224oc64kh7`."""

import itertools
import re

from kernelry import ArgumentError
from kernelry.problems import Problem
from kernelry.solvers import Notation, hookimpl


def read_line(line: str) -> list[Problem] | None:
    """A line of a benchdnn file: descriptors with spaces between them, and perhaps a comment."""
    from kernelry_benchdnn.descriptors import KEY, read_descriptor

    tokens = list(itertools.takewhile(lambda token: not token.startswith("#"), line.split()))
    if not tokens or not re.match(rf"--[a-z]|{KEY}[0-9]|eps\.?[0-9]", tokens[0].lower()):
        return None
    for token in tokens:
        if token.startswith("--"):  # To pass over --mb or --dt would give the wrong problems.
            raise ArgumentError(
                f"benchdnn's options, such as {token}, are not read; keep only the descriptors, "
                "and use kernelry's --batch and --set"
            )
    return [read_descriptor(token) for token in tokens]


@hookimpl
def get_notations() -> list[Notation]:
    return [Notation("benchdnn", read_line)]

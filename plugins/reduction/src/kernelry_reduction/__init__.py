"""Sums, extremes and norms along axes."""

from pathlib import Path

from kernelry.solvers import hookimpl


@hookimpl
def get_manifest() -> Path:
    return Path(__file__).with_name("ids.toml")


@hookimpl
def get_primitives() -> list[str]:
    return ["reduce", "prelu_backward"]


@hookimpl
def get_solvers() -> list[object]:
    from kernelry_reduction.solvers import SOLVERS

    return list(SOLVERS)

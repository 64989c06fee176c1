"""Sums, extremes and norms along axes."""

from pathlib import Path

from kernelry.solvers import hookimpl
from kernelry_reduction.solvers import SOLVERS


@hookimpl
def get_manifest() -> Path:
    return Path(__file__).with_name("ids.toml")


@hookimpl
def get_solvers() -> list[object]:
    return list(SOLVERS)

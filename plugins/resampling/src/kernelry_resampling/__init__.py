"""Nearest and linear resampling, with its gradient."""

from pathlib import Path

from kernelry.problems import Resample, ResampleBackward
from kernelry.solvers import hookimpl
from kernelry_resampling.solvers import AlongChannels, AlongRows, Solver


@hookimpl
def get_manifest() -> Path:
    return Path(__file__).with_name("ids.toml")


@hookimpl
def get_solvers() -> list[Solver]:
    kinds = Resample, ResampleBackward
    return [solver(kind.primitive) for kind in kinds for solver in (AlongChannels, AlongRows)]

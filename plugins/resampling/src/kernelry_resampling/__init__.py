"""Nearest and linear resampling, with its gradient."""

from pathlib import Path

from kernelry.solvers import hookimpl


@hookimpl
def get_manifest() -> Path:
    return Path(__file__).with_name("ids.toml")


@hookimpl
def get_primitives() -> list[str]:
    return ["resample", "resample_backward"]


@hookimpl
def get_solvers() -> list[object]:
    from kernelry_resampling.methods import Channels, Rows
    from kernelry_resampling.solver import Resampler

    return [Resampler(plan, suffix) for suffix in ("", "_backward") for plan in (Channels, Rows)]

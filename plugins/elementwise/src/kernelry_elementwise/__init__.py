"""Arithmetic between arrays, and copies into other orders and types."""

from pathlib import Path

from kernelry.solvers import hookimpl


@hookimpl
def get_manifest() -> Path:
    return Path(__file__).with_name("ids.toml")

"""Winograd convolution: fewer multiplications, at the price of transforms around them."""

from pathlib import Path

from kernelry.solvers import hookimpl
from kernelry_winograd.fused import Fused


@hookimpl
def get_manifest() -> Path:
    return Path(__file__).with_name("ids.toml")


@hookimpl
def get_solvers() -> list[object]:
    return [Fused()]

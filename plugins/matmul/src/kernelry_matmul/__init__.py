"""Matrix products."""

from pathlib import Path

from kernelry.solvers import hookimpl
from kernelry_matmul.dots import Dots
from kernelry_matmul.panels import Panels
from kernelry_matmul.words import Amx, Pairs


@hookimpl
def get_manifest() -> Path:
    return Path(__file__).with_name("ids.toml")


@hookimpl
def get_solvers() -> list[object]:
    return [Panels(), Dots(), Pairs(), Amx()]

"""Matrix products."""

from pathlib import Path

from kernelry.solvers import hookimpl


@hookimpl
def get_manifest() -> Path:
    return Path(__file__).with_name("ids.toml")


@hookimpl
def get_primitives() -> list[str]:
    return ["matmul"]


@hookimpl
def get_solvers() -> list[object]:
    from kernelry_matmul.dots import Dots
    from kernelry_matmul.panels import Panels
    from kernelry_matmul.words import Amx, Pairs

    return [Panels(), Dots(), Pairs(), Amx()]

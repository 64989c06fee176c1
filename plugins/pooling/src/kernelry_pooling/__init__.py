"""Max, average, global and adaptive pooling, with their gradients."""

from pathlib import Path

from kernelry.solvers import hookimpl


@hookimpl
def get_manifest() -> Path:
    return Path(__file__).with_name("ids.toml")


@hookimpl
def get_primitives() -> list[str]:
    return ["pool", "pool_backward"]


@hookimpl
def get_solvers() -> list[object]:
    from kernelry_pooling.channels import Channels
    from kernelry_pooling.composed import Global, GlobalBackward, Transposed
    from kernelry_pooling.rows import Rows
    from kernelry_pooling.scatter import Scatter
    from kernelry_pooling.windows import Windows

    kinds = {"channels": Channels, "rows": Rows, "windows": Windows, "transposed": Transposed}
    both_ways = [
        kind(f"pooling.{name}{direction}", f"pool{direction}")
        for name, kind in kinds.items()
        for direction in ("", "_backward")
    ]
    return [*both_ways, Scatter(), Global(), GlobalBackward()]

"""Softmax, log-softmax and layer normalisation, with their gradients."""

from pathlib import Path

from kernelry.solvers import hookimpl


@hookimpl
def get_manifest() -> Path:
    return Path(__file__).with_name("ids.toml")


@hookimpl
def get_primitives() -> list[str]:
    forward = ["softmax", "log_softmax", "layer_norm"]
    return forward + [f"{name}_backward" for name in forward]


@hookimpl
def get_solvers() -> list[object]:
    from kernelry.planning.groups import GroupSolver
    from kernelry_normalization import layer_norm, softmax

    return [
        GroupSolver(f"normalization.{primitive}", primitive, plans)
        for primitive, plans in (softmax.PLANS | layer_norm.PLANS).items()
    ]

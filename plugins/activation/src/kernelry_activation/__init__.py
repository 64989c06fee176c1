"""Element-wise functions and their gradients."""

from pathlib import Path

from kernelry.solvers import hookimpl


@hookimpl
def get_manifest() -> Path:
    return Path(__file__).with_name("ids.toml")


@hookimpl
def get_primitives() -> list[str]:
    return ["activation", "activation_backward"]


@hookimpl
def get_solvers() -> list[object]:
    from kernelry_activation.solvers import OnePass

    return [
        OnePass("activation.packed", "activation", packed=True),
        OnePass("activation.strided", "activation", packed=False),
        OnePass("activation.packed_backward", "activation_backward", packed=True),
        OnePass("activation.strided_backward", "activation_backward", packed=False),
    ]

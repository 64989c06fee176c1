"""Winograd convolution: fewer multiplications, at the price of transforms around them."""

from pathlib import Path

from kernelry.solvers import hookimpl


@hookimpl
def get_manifest() -> Path:
    return Path(__file__).with_name("ids.toml")


@hookimpl
def get_primitives() -> list[str]:
    return ["conv", "conv_backward_data", "conv_backward_weights"]


@hookimpl
def get_solvers() -> list[object]:
    from kernelry.planning.backward_data import BackwardData
    from kernelry_winograd.fused import Fused
    from kernelry_winograd.gradient import Gradient
    from kernelry_winograd.multipass import Multipass
    from kernelry_winograd.solver import Winograd

    forward = [Winograd("fused", Fused), Winograd("multipass", Multipass)]
    return [*forward, *map(BackwardData, forward), Winograd("fused_backward_weights", Gradient)]

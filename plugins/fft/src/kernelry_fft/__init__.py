"""Convolution by the fast Fourier transform, at a cost that hardly grows with the filter."""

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
    from kernelry_fft.solvers import BACKWARD_WEIGHTS, FORWARD

    return [FORWARD, BackwardData(FORWARD), BACKWARD_WEIGHTS]

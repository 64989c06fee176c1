"""Convolution by the fast Fourier transform, at a cost that hardly grows with the filter."""

from pathlib import Path

from kernelry.planning.backward_data import BackwardData
from kernelry.solvers import hookimpl
from kernelry_fft.solvers import BACKWARD_WEIGHTS, FORWARD


@hookimpl
def get_manifest() -> Path:
    return Path(__file__).with_name("ids.toml")


@hookimpl
def get_solvers() -> list[object]:
    return [FORWARD, BackwardData(FORWARD), BACKWARD_WEIGHTS]

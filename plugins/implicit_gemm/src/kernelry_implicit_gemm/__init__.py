"""Convolution as a matrix product whose left side is never built."""

from pathlib import Path

from kernelry.planning.backward_data import BackwardData
from kernelry.solvers import hookimpl
from kernelry_implicit_gemm.indirect import Indirect
from kernelry_implicit_gemm.weights import IndirectBackwardWeights
from kernelry_implicit_gemm.words import Amx, Dot, Pairs


@hookimpl
def get_manifest() -> Path:
    return Path(__file__).with_name("ids.toml")


@hookimpl
def get_solvers() -> list[object]:
    both_ways = [Indirect(), Dot(), Amx()]
    return [*both_ways, *map(BackwardData, both_ways), Pairs(), IndirectBackwardWeights()]

"""Convolution as a matrix product whose left side is never built."""

from pathlib import Path

from kernelry.solvers import hookimpl


@hookimpl
def get_manifest() -> Path:
    return Path(__file__).with_name("ids.toml")


@hookimpl
def get_primitives() -> list[str]:
    return ["conv", "conv_backward_weights", "conv_backward_data"]


@hookimpl
def get_solvers() -> list[object]:
    from kernelry.planning.backward_data import BackwardData
    from kernelry_implicit_gemm.indirect import Indirect
    from kernelry_implicit_gemm.weights import IndirectBackwardWeights
    from kernelry_implicit_gemm.word_solvers import Amx, Dot, Pairs
    from kernelry_implicit_gemm.words_backward import WordsBackwardData

    indirect = [Indirect(), BackwardData(Indirect()), IndirectBackwardWeights()]
    return [*indirect, Pairs(), Dot(), Amx(), WordsBackwardData(Dot()), WordsBackwardData(Amx())]

"""Convolution as a plain matrix product: of x itself for 1x1 filters, else of its windows."""

from pathlib import Path

from kernelry.solvers import hookimpl


@hookimpl
def get_manifest() -> Path:
    return Path(__file__).with_name("ids.toml")


@hookimpl
def get_primitives() -> list[str]:
    return ["conv", "conv_backward_weights", "conv_backward_data", "conv_backward_bias"]


@hookimpl
def get_solvers() -> list[object]:
    from kernelry.planning.backward_data import BackwardData
    from kernelry_gemm.bias import BackwardBias
    from kernelry_gemm.col2im import Col2im
    from kernelry_gemm.pairs import AmxBackwardWeights, DotBackwardWeights
    from kernelry_gemm.pixels import Im2col, Pointwise
    from kernelry_gemm.planes import Planes
    from kernelry_gemm.scatter import Scatter
    from kernelry_gemm.weights import Im2colBackwardWeights, PointwiseBackwardWeights

    return [
        Pointwise(),
        Im2col(),
        Planes(),
        PointwiseBackwardWeights(),
        Im2colBackwardWeights(),
        Col2im(),
        BackwardBias(),
        DotBackwardWeights(),
        AmxBackwardWeights(),
        BackwardData(Planes()),
        Scatter(),
    ]

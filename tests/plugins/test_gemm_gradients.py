"""The products' gradients at sizes that drawn problems seldom reach."""

import numpy as np
import pytest

import kernelry as kr
from kernelry.problems import ConvBackwardBias, ConvBackwardData, ConvBackwardWeights, ConvProblem
from kernelry.testing import check_solver

WEIGHT_SOLVERS = (
    "gemm.pointwise_backward_weights",
    "gemm.im2col_backward_weights",
    "implicit_gemm.indirect_backward_weights",
)


@pytest.mark.parametrize("solver", WEIGHT_SOLVERS)
@pytest.mark.parametrize("last", [False, True])
def test_weight_gradient_in_many_parts_and_blocks(solver, last):
    layouts = {"channels_last": last, "w_channels_last": last}
    problems = [
        ConvProblem.of((3, 12, 37, 41), (16, 12, 1, 1), **layouts),
        ConvProblem.of((3, 4, 37, 41), (16, 4, 2, 2), padding=1, **layouts),
        ConvProblem.of((3, 256, 7, 7), (1024, 256, 1, 1), **layouts),
        ConvProblem.of((3, 12, 37, 41), (16, 12, 1, 1), dtype="float16", **layouts),
    ]
    assert check_solver(solver, map(ConvBackwardWeights, problems))


@pytest.mark.parametrize("solver", WEIGHT_SOLVERS)
@pytest.mark.parametrize("value", [0.1, 0.7, 1 / 3])
def test_weight_gradient_does_not_drift(solver, value):
    x = np.full((1, 1, 2048, 2048), value, np.float32)
    dw = kr.conv_backward_weights(x, np.ones_like(x), (1, 1, 1, 1), solver=solver)
    assert dw.item() == pytest.approx(value * x.size, rel=1e-5)


@pytest.mark.parametrize("solver", ["gemm.col2im", "gemm.scatter"])
@pytest.mark.parametrize("last", [False, True])
def test_data_gradient_in_many_blocks(solver, last):
    problems = [
        ConvProblem.of((2, 3, 75, 91), (5, 3, 7, 7), stride=2, padding=3, channels_last=last),
        ConvProblem.of((1, 1, 30_000), (2, 1, 37), stride=3, padding=50, channels_last=last),
        ConvProblem.of((3, 128, 15, 15), (300, 128, 1, 1), stride=2, channels_last=last),
        ConvProblem.of((2, 64, 30, 30), (9, 64, 2, 2), stride=2, channels_last=last),
    ]
    assert check_solver(solver, [ConvBackwardData(p, bias=True) for p in problems])


@pytest.mark.parametrize("last", [False, True])
def test_bias_gradient_in_many_parts_and_blocks(last):
    shapes = (3, 3, 101, 103), (40, 530, 7, 7), (1, 20, 9001)
    problems = [ConvBackwardBias(shape, channels_last=last) for shape in shapes]
    assert check_solver("gemm.backward_bias", problems)


@pytest.mark.parametrize("axes", [(0, 1, 2, 3), (0, 3, 1, 2)])
def test_bias_gradient_does_not_drift(axes):
    shape = np.array([1, 2, 2048, 2048])[np.argsort(axes)]
    dy = np.full(shape, 0.1, np.float32).transpose(axes)
    db = kr.conv_backward_bias(dy, solver="gemm")
    assert db == pytest.approx([419430.4] * 2, rel=2e-6)

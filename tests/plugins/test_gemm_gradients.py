"""The products' gradients at sizes that drawn problems seldom reach."""

import numpy as np
import pytest

import kernelry as kr
from kernelry.problems import ConvBackwardWeights, ConvProblem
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
        ConvProblem.of((7, 448, 7, 7), (448, 448, 1, 1), **layouts),
    ]
    assert check_solver(solver, map(ConvBackwardWeights, problems))


@pytest.mark.parametrize("solver", WEIGHT_SOLVERS)
@pytest.mark.parametrize("value", [0.1, 0.7, 1 / 3])
def test_weight_gradient_does_not_drift(solver, value):
    x = np.full((1, 1, 2048, 2048), value, np.float32)
    dw = kr.conv_backward_weights(x, np.ones_like(x), (1, 1, 1, 1), solver=solver)
    assert dw.item() == pytest.approx(value * x.size, rel=1e-5)

"""What is asked: frozen, validated descriptions of an operation, without its data."""

from kernelry.problems.arithmetic import Binary, Sum
from kernelry.problems.base import Problem
from kernelry.problems.batch_norm import BatchNorm, BatchNormBackward, BatchNormTrain, FoldBatchNorm
from kernelry.problems.conv import ConvProblem
from kernelry.problems.conv_gradients import (
    ConvBackwardBias,
    ConvBackwardData,
    ConvBackwardWeights,
    ConvTranspose,
)
from kernelry.problems.copies import Concat, Shuffle
from kernelry.problems.integers import Integers
from kernelry.problems.layer_norm import LayerNorm, LayerNormBackward
from kernelry.problems.matmul import Matmul
from kernelry.problems.operation import Operation
from kernelry.problems.pointwise import Activation, ActivationBackward
from kernelry.problems.pool import Pool, PoolBackward
from kernelry.problems.prelu import Prelu, PreluBackward
from kernelry.problems.reduction import Reduce
from kernelry.problems.resampling import Resample, ResampleBackward
from kernelry.problems.reorder import Reorder
from kernelry.problems.softmax import LogSoftmax, LogSoftmaxBackward, Softmax, SoftmaxBackward
from kernelry.problems.tensor import Tensor

__all__ = [
    "Activation",
    "ActivationBackward",
    "Binary",
    "Concat",
    "Prelu",
    "PreluBackward",
    "Reorder",
    "Shuffle",
    "Sum",
    "BatchNorm",
    "BatchNormBackward",
    "BatchNormTrain",
    "ConvBackwardBias",
    "ConvBackwardData",
    "ConvBackwardWeights",
    "ConvProblem",
    "ConvTranspose",
    "FoldBatchNorm",
    "Integers",
    "LayerNorm",
    "LayerNormBackward",
    "LogSoftmax",
    "LogSoftmaxBackward",
    "Matmul",
    "Operation",
    "Pool",
    "PoolBackward",
    "Prelu",
    "PreluBackward",
    "Problem",
    "Reduce",
    "Resample",
    "ResampleBackward",
    "Reorder",
    "Shuffle",
    "Softmax",
    "SoftmaxBackward",
    "Sum",
    "Tensor",
]

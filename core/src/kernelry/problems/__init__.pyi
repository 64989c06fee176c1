from .arithmetic import Binary, Sum
from .base import Problem
from .batch_norm import BatchNorm
from .batch_norm_folding import FoldBatchNorm
from .batch_norm_training import BatchNormBackward, BatchNormTrain
from .conv import ConvProblem
from .conv_gradients import ConvBackwardBias, ConvBackwardData, ConvBackwardWeights, ConvTranspose
from .copies import Concat, Shuffle
from .integers import Integers
from .layer_norm import LayerNorm, LayerNormBackward
from .matmul import Matmul
from .operation import Operation
from .pointwise import Activation, ActivationBackward
from .pool import Pool, PoolBackward
from .prelu import Prelu, PreluBackward
from .reduction import Reduce
from .reorder import Reorder
from .resampling import Resample, ResampleBackward
from .softmax import LogSoftmax, LogSoftmaxBackward, Softmax, SoftmaxBackward
from .tensor import Tensor

__all__ = [
    "Activation",
    "ActivationBackward",
    "BatchNorm",
    "BatchNormBackward",
    "BatchNormTrain",
    "Binary",
    "Concat",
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
    "Reorder",
    "Resample",
    "ResampleBackward",
    "Shuffle",
    "Softmax",
    "SoftmaxBackward",
    "Sum",
    "Tensor",
]

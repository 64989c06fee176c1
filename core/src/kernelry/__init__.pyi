from .errors import ArgumentError, ArgumentTypeError, KernelryError, KernelryWarning
from .ops.activation import activation, activation_backward
from .ops.arithmetic import binary, prelu, sum
from .ops.batch_norm import batch_norm, batch_norm_backward, batch_norm_train, fold_batch_norm
from .ops.conv import Conv, conv
from .ops.conv_gradients import (
    conv_backward_bias,
    conv_backward_data,
    conv_backward_weights,
    conv_transpose,
    conv_transpose_backward_data,
    conv_transpose_backward_weights,
)
from .ops.copies import concat, dequantize, quantize, reorder, shuffle
from .ops.layer_norm import layer_norm, layer_norm_backward
from .ops.matmul import matmul
from .ops.pool import (
    adaptive_avg_pool,
    adaptive_max_pool,
    avg_pool,
    global_avg_pool,
    global_max_pool,
    max_pool,
)
from .ops.pool_gradients import (
    adaptive_avg_pool_backward,
    adaptive_max_pool_backward,
    avg_pool_backward,
    global_avg_pool_backward,
    global_max_pool_backward,
    max_pool_backward,
)
from .ops.quantization import Quantization
from .ops.reduction import prelu_backward, reduce
from .ops.resampling import resample, resample_backward
from .ops.softmax import log_softmax, log_softmax_backward, softmax, softmax_backward
from .runtime.threads import get_num_threads, set_num_threads
from .solvers.solver import Solver
from .tuning.api import explain, find, tune

def solvers() -> list[Solver]: ...

__all__ = [
    "ArgumentError",
    "ArgumentTypeError",
    "Conv",
    "KernelryError",
    "KernelryWarning",
    "Quantization",
    "Solver",
    "activation",
    "activation_backward",
    "adaptive_avg_pool",
    "adaptive_avg_pool_backward",
    "adaptive_max_pool",
    "adaptive_max_pool_backward",
    "avg_pool",
    "avg_pool_backward",
    "batch_norm",
    "batch_norm_backward",
    "batch_norm_train",
    "binary",
    "concat",
    "conv",
    "conv_backward_bias",
    "conv_backward_data",
    "conv_backward_weights",
    "conv_transpose",
    "conv_transpose_backward_data",
    "conv_transpose_backward_weights",
    "dequantize",
    "explain",
    "find",
    "fold_batch_norm",
    "get_num_threads",
    "global_avg_pool",
    "global_avg_pool_backward",
    "global_max_pool",
    "global_max_pool_backward",
    "layer_norm",
    "layer_norm_backward",
    "log_softmax",
    "log_softmax_backward",
    "matmul",
    "max_pool",
    "max_pool_backward",
    "prelu",
    "prelu_backward",
    "quantize",
    "reduce",
    "reorder",
    "resample",
    "resample_backward",
    "set_num_threads",
    "shuffle",
    "softmax",
    "softmax_backward",
    "solvers",
    "sum",
    "tune",
]

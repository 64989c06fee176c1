"""Deep-learning operators, each served by competing solvers. `import kernelry as kr`."""

import importlib
import sys
import types
from typing import TYPE_CHECKING, Any

from kernelry.errors import ArgumentError, ArgumentTypeError, KernelryError, KernelryWarning
from kernelry.ops.activation import activation, activation_backward
from kernelry.ops.arithmetic import binary, prelu, sum
from kernelry.ops.copies import concat, dequantize, quantize, reorder, shuffle
from kernelry.ops.batch_norm import (
    batch_norm,
    batch_norm_backward,
    batch_norm_train,
    fold_batch_norm,
)
from kernelry.ops.conv import Conv, conv
from kernelry.ops.conv_gradients import (
    conv_backward_bias,
    conv_backward_data,
    conv_backward_weights,
    conv_transpose,
    conv_transpose_backward_data,
    conv_transpose_backward_weights,
)
from kernelry.ops.copies import concat, dequantize, quantize, reorder, shuffle
from kernelry.ops.layer_norm import layer_norm, layer_norm_backward
from kernelry.ops.pool import (
    adaptive_avg_pool,
    adaptive_max_pool,
    avg_pool,
    global_avg_pool,
    global_max_pool,
    max_pool,
)
from kernelry.ops.pool_gradients import (
    adaptive_avg_pool_backward,
    adaptive_max_pool_backward,
    avg_pool_backward,
    global_avg_pool_backward,
    global_max_pool_backward,
    max_pool_backward,
)
from kernelry.ops.matmul import matmul
from kernelry.ops.quantization import Quantization
from kernelry.ops.reduction import prelu_backward, reduce
from kernelry.ops.resampling import resample, resample_backward
from kernelry.ops.softmax import log_softmax, log_softmax_backward, softmax, softmax_backward
from kernelry.runtime.threads import get_num_threads, set_num_threads
from kernelry.solvers import registry as _registry

if TYPE_CHECKING:
    from kernelry.solvers.solver import Solver
    from kernelry.tuning.api import explain, find, tune

    def solvers() -> list[Solver]: ...


__all__ = [
    "ArgumentError",
    "ArgumentTypeError",
    "Conv",
    "KernelryError",
    "KernelryWarning",
    "Quantization",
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
    "matmul",
    "global_avg_pool",
    "global_avg_pool_backward",
    "global_max_pool",
    "global_max_pool_backward",
    "layer_norm",
    "layer_norm_backward",
    "log_softmax",
    "log_softmax_backward",
    "max_pool",
    "max_pool_backward",
    "prelu",
    "quantize",
    "prelu_backward",
    "reduce",
    "resample",
    "resample_backward",
    "reorder",
    "set_num_threads",
    "shuffle",
    "softmax",
    "softmax_backward",
    "solvers",
    "sum",
    "tune",
]


class _Solvers(types.ModuleType):
    """`kr.solvers` is both a package and a function. A plain function would hide the package."""

    def __call__(self) -> list["Solver"]:
        """The installed solvers, in the registry's order."""
        return list(_registry.installed().solvers)


sys.modules["kernelry.solvers"].__class__ = _Solvers


def __getattr__(name: str) -> Any:
    """Imports Find when it is first used, so that a plain call does not wait for it."""
    if name in ("explain", "find", "tune"):
        return getattr(importlib.import_module("kernelry.tuning.api"), name)
    raise AttributeError(f"module 'kernelry' has no attribute {name!r}")


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})

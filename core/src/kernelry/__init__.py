"""Deep-learning operators, each served by competing solvers. `import kernelry as kr`."""

import importlib
from typing import TYPE_CHECKING, Any

from kernelry.errors import ArgumentError, ArgumentTypeError, KernelryError, KernelryWarning
from kernelry.ops.conv import Conv, conv
from kernelry.runtime.threads import get_num_threads, set_num_threads

__all__ = [
    "ArgumentError",
    "ArgumentTypeError",
    "Conv",
    "KernelryError",
    "KernelryWarning",
    "conv",
    "get_num_threads",
    "set_num_threads",
]

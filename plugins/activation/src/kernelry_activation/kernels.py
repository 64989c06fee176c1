"""The kit's functions in the kit's element-wise loops."""

import functools

from kernelry.runtime.target import Target
from kernelry.simd import KernelFunction, activate, activation_gradient
from kernelry.simd.maps import Walk, map_kernel


def forward_kernel(target: Target, *, kind: str, walk: Walk) -> KernelFunction:
    return map_kernel(functools.partial(activate, kind=kind), walk)


def backward_kernel(target: Target, *, kind: str, from_result: bool, walk: Walk) -> KernelFunction:
    formula = functools.partial(activation_gradient, kind=kind, from_result=from_result)
    return map_kernel(formula, walk)

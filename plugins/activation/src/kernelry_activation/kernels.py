"""The kit's functions in the kit's element-wise loops."""

from kernelry.runtime.target import Target
from kernelry.simd import KernelFunction, Value, activate, activation_gradient, maths
from kernelry.simd.maps import Walk, map_kernel


def activation_kernel(
    target: Target, *, kind: str, dtype: str, walk: Walk, from_result: bool = False
) -> KernelFunction:
    """A step that has a dy gets the gradient."""

    def formula(x: Value, dy: Value | None = None, **parameters: Value) -> Value:
        if dy is not None:  # In full precision, since terms cancel where a slope changes its sign.
            return activation_gradient(x, dy, kind, from_result=from_result, **parameters)
        with maths.for_results_in(dtype):
            return activate(x, kind, **parameters)

    return map_kernel(formula, walk)

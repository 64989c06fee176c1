"""What happens to a finished sum, which has its bias already, on its way to y."""

from collections.abc import Callable
from typing import Any

import numpy as np

from kernelry.simd.activations import activate
from kernelry.simd.memory import Mask, Pointer
from kernelry.simd.values import Value, intrinsic, maximum, minimum


def finished(
    a: Any,
    total: Value,
    y: Pointer,
    mask: Mask,
    activation: str | None,
    of_filters: Callable[[Pointer], Value] | None = None,
) -> Value:
    """The vector to store at `y`, a place in `a.y`. The step's arguments say what is fused.

    Integer sums need `of_filters`, which loads each lane's value from an array of all filters'.
    """
    if "residual" in a:
        total += (a.residual + (y - a.y)).load(mask).to(total.dtype)
    total = activate(total, activation)
    if "scale" not in a:
        return total
    assert of_filters
    limits, zero = np.iinfo(y.dtype), a.y_zero[0].to("float32")
    rounded = intrinsic("roundeven", total.to("float32") * of_filters(a.scale)) + zero
    return minimum(maximum(rounded, limits.min), limits.max).to("int32")

"""What happens to a finished sum, which has its bias already, on its way to y."""

from collections.abc import Callable
from typing import Any

import numpy as np

from kernelry.simd.activations import activate
from kernelry.simd.memory import Mask, Pointer
from kernelry.simd.values import Value, maximum, minimum

_ROUNDER = 1.5 * 2**23  # Adding it rounds to a whole number, which then is in the low bits.
_ROUNDER_BITS = np.float32(_ROUNDER).view(np.int32)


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
    limits, zero = np.iinfo(y.dtype), a.y_zero[0]
    low, high = ((limit - zero).to("float32") for limit in (limits.min, limits.max))
    clamped = minimum(maximum(total.to("float32") * of_filters(a.scale), low), high)
    return (clamped + _ROUNDER).view("int32") + (zero - int(_ROUNDER_BITS))

"""The element types that operators serve, and the accuracy that is promised for each."""

from typing import Any

import numpy as np

from kernelry.errors import ArgumentTypeError

FLOATS = ("float32", "float64", "float16", "bfloat16")
BYTES = ("int8", "uint8")

SUM_DTYPES = dict.fromkeys(FLOATS, "float32") | {"float64": "float64"}
SUM_DTYPES |= dict.fromkeys(BYTES, "int32")
"""The type in which each is summed."""

_TOLERANCES = {"float32": 1e-4, "float64": 1e-11, "float16": 2e-3, "bfloat16": 1e-2}


def tolerance(dtype: str, exact: bool) -> float:
    return 1e-5 if exact and dtype == "float32" else _TOLERANCES.get(dtype, 0)


def check_served(primitive: str, dtype: str, served: tuple[str, ...] = FLOATS) -> None:
    if dtype not in served:
        raise ArgumentTypeError(
            f"dtype={dtype!r} is not served by {primitive}; use one of {', '.join(served)}"
        )


def name_of(dtype: Any) -> str:
    """From anything that NumPy takes for a type, or from a type of PyTorch's."""
    try:
        return np.dtype(dtype).name
    except (TypeError, ValueError):
        return str(dtype).removeprefix("torch.")

"""Matrix products."""

from typing import Any

from kernelry.ops.call import SolverName, call
from kernelry.problems import Matmul, Tensor


def matmul(
    a: Any,
    b: Any,
    bias: Any = None,
    *,
    transpose_a: bool = False,
    transpose_b: bool = False,
    activation: str | None = None,
    residual: Any = None,
    solver: SolverName = None,
    out: Any = None,
) -> Any:
    """activation(a @ b + bias + residual), where `@` is that of NumPy: leading axes are batches
    that broadcast, and an operand of one axis is a vector.

    `transpose_a` and `transpose_b` swap an operand's last two axes first; a transposed view is
    just as quick. `bias` broadcasts to the result, and `residual` has its shape. The result is
    row-major, with the type and kind of a.
    """
    arrays = {"a": a, "b": b}
    if bias is not None:
        arrays["bias"] = bias
    if residual is not None:
        arrays["residual"] = residual
    return call(_pose, arrays, (transpose_a, transpose_b, activation), solver, out)


def _pose(
    device: str, transpose_a: bool, transpose_b: bool, activation: str | None, **arrays: Tensor
) -> Matmul:
    return Matmul(
        a=arrays["a"].shape,
        b=arrays["b"].shape,
        transpose_a=transpose_a,
        transpose_b=transpose_b,
        bias=arrays["bias"].shape if "bias" in arrays else None,
        activation=activation,
        residual="residual" in arrays,
        dtype=arrays["a"].dtype,
        device=device,
    )

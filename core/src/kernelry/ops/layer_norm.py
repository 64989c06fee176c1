"""Layer normalisation and its gradients."""

from typing import Any

from kernelry.errors import ArgumentError
from kernelry.ops.call import SolverName, call, present
from kernelry.problems import LayerNorm, LayerNormBackward, Tensor


def _fields(axis: int, eps: float, x: Tensor, arrays: dict[str, Tensor]) -> dict[str, Any]:
    parameter = arrays.get("scale") or arrays.get("bias") or x
    fields = {"x": x.shape, "axis": axis, "eps": eps, "scale": "scale" in arrays}
    return fields | {"parameter_dtype": parameter.dtype}


def _pose(
    device: str, axis: int, eps: float, statistics: bool, x: Tensor, **arrays: Tensor
) -> LayerNorm:
    fields = _fields(axis, eps, x, arrays)
    return LayerNorm.on(x, device, statistics=statistics, bias="bias" in arrays, **fields)


def _pose_backward(
    device: str, axis: int, eps: float, x: Tensor, **arrays: Tensor
) -> LayerNormBackward:
    if (saved := "mean" in arrays) != ("inv_std" in arrays):
        missing = "inv_std" if saved else "mean"
        raise ArgumentError(f"{missing}=None, but not the other statistic; give both, or neither")
    return LayerNormBackward.on(x, device, statistics=saved, **_fields(axis, eps, x, arrays))


def layer_norm(
    x: Any,
    scale: Any = None,
    bias: Any = None,
    *,
    axis: int = -1,
    eps: float = 1e-5,
    return_statistics: bool = False,
    solver: SolverName = None,
    out: Any = None,
) -> Any:
    """(x - mean) / sqrt(variance + eps) * scale + bias, over the axes from `axis` on.

    scale and bias have the shape of those axes, and both the type of x or both float32.
    `return_statistics` makes the result (y, mean, inv_std). Those two are float32, or float64 if x
    is, and keep the normalised axes with size 1.
    """
    arrays = {"x": x} | present(scale=scale, bias=bias)
    return call(_pose, arrays, (axis, eps, return_statistics), solver, out)


def layer_norm_backward(
    x: Any,
    dy: Any,
    scale: Any = None,
    mean: Any = None,
    inv_std: Any = None,
    *,
    axis: int = -1,
    eps: float = 1e-5,
    solver: SolverName = None,
    out: Any = None,
) -> Any:
    """The gradients (dx, dscale, dbias) of `layer_norm`. `out` is for dx.

    mean and inv_std are those that it returned. Without them they are computed again, with `eps`.
    dscale and dbias have the type of scale, or else of x.
    """
    arrays = {"x": x, "dy": dy} | present(scale=scale, mean=mean, inv_std=inv_std)
    return call(_pose_backward, arrays, (axis, eps), solver, out)

"""Batch normalisation."""

from typing import Any

from kernelry.errors import ArgumentError
from kernelry.ops.call import SolverName, call, present
from kernelry.problems import BatchNorm, BatchNormBackward, BatchNormTrain, FoldBatchNorm, Tensor


def batch_norm(
    x: Any,
    mean: Any,
    var: Any,
    scale: Any = None,
    bias: Any = None,
    *,
    eps: float = 1e-5,
    mode: str = "spatial",
    activation: str | None = None,
    solver: SolverName = None,
    out: Any = None,
) -> Any:
    """scale * (x - mean) / sqrt(var + eps) + bias, and then the activation.

    x is (N, C) with up to three spatial axes. The other arrays are (C,), or with
    `mode="per_activation"` shaped like x[0]. Beside float16 or bfloat16 data they may be float32.
    """
    given = {"x": x, "mean": mean, "var": var} | present(scale=scale, bias=bias)
    return call(_pose_inference, given, (eps, mode, activation), solver, out)


def batch_norm_train(
    x: Any,
    scale: Any = None,
    bias: Any = None,
    *,
    running_mean: Any = None,
    running_var: Any = None,
    momentum: float = 0.1,
    eps: float = 1e-5,
    mode: str = "spatial",
    activation: str | None = None,
    solver: SolverName = None,
    out: Any = None,
) -> Any:
    """Like `batch_norm`, with the batch's own statistics. Returns (y, mean, inv_std).

    The last two are float32, or float64 for such data, and inv_std is of the biased variance. The
    running statistics move, in place, the share `momentum` of the way to the batch's mean and
    unbiased variance.
    """
    others = present(scale=scale, bias=bias, running_mean=running_mean, running_var=running_var)
    return call(_pose_training, {"x": x} | others, (eps, mode, activation, momentum), solver, out)


def batch_norm_backward(
    x: Any,
    dy: Any,
    scale: Any = None,
    mean: Any = None,
    inv_std: Any = None,
    *,
    bias: Any = None,
    eps: float = 1e-5,
    mode: str = "spatial",
    activation: str | None = None,
    solver: SolverName = None,
    out: Any = None,
) -> Any:
    """The gradients of `batch_norm_train`: (dx, dscale, dbias).

    Without the mean and inv_std that it returned, they are computed again, with `eps`. After a
    fused activation, pass the same `activation` and `bias` here.
    """
    given = {"x": x, "dy": dy} | present(scale=scale, bias=bias, mean=mean, inv_std=inv_std)
    return call(_pose_backward, given, (eps, mode, activation), solver, out)


def fold_batch_norm(
    w: Any,
    bias: Any,
    mean: Any,
    var: Any,
    scale: Any = None,
    shift: Any = None,
    *,
    eps: float = 1e-5,
    solver: SolverName = None,
    out: Any = None,
) -> Any:
    """The (w, bias) of one layer that does both this layer and the `batch_norm` after it.

    The first axis of w is the output channels. `bias` may be None; `shift` is the batchnorm's bias.
    """
    given = {"w": w, "mean": mean, "var": var} | present(bias=bias, scale=scale, shift=shift)
    return call(_pose_folding, given, (eps,), solver, out)


def _dtype(tensors: dict[str, Tensor], *names: str) -> str | None:
    return next((tensors[name].dtype for name in names if name in tensors), None)


def _fields(options: tuple[Any, ...], tensors: dict[str, Tensor]) -> dict[str, Any]:
    eps, mode, activation = options
    return {
        "x": tensors["x"].shape,
        "eps": eps,
        "mode": mode,
        "activation": activation,
        "scale": "scale" in tensors,
        "bias": "bias" in tensors,
        "parameter_dtype": _dtype(tensors, "scale", "bias"),
        "statistics_dtype": _dtype(tensors, "var", "running_mean", "running_var"),
    }


def _pose_inference(device: str, *options: Any, **tensors: Tensor) -> BatchNorm:
    return BatchNorm.on(tensors["x"], device, **_fields(options, tensors))


def _pose_training(device: str, *options: Any, **tensors: Tensor) -> BatchNormTrain:
    running = {name: name in tensors for name in ("running_mean", "running_var")}
    fields = _fields(options[:-1], tensors) | running
    return BatchNormTrain.on(tensors["x"], device, momentum=options[-1], **fields)


def _pose_backward(device: str, *options: Any, **tensors: Tensor) -> BatchNormBackward:
    if len(saved := tensors.keys() & {"mean", "inv_std"}) == 1:
        raise ArgumentError(f"{saved.pop()} is given alone; pass both mean and inv_std, or neither")
    fields = _fields(options, tensors)
    return BatchNormBackward.on(tensors["x"], device, recompute=not saved, **fields)


def _pose_folding(device: str, eps: float, **tensors: Tensor) -> FoldBatchNorm:
    return FoldBatchNorm.on(
        tensors["w"],
        device,
        w=tensors["w"].shape,
        eps=eps,
        parameter_dtype=_dtype(tensors, "scale", "shift"),
        statistics_dtype=_dtype(tensors, "var"),
        **{name: name in tensors for name in ("bias", "scale", "shift")},
    )

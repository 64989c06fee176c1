"""Resampling and its gradient."""

from collections.abc import Sequence
from typing import Any

from kernelry.errors import ArgumentError
from kernelry.ops.call import SolverName, call
from kernelry.problems import Resample, ResampleBackward, Tensor
from kernelry.problems import fields as f


def resample(
    x: Any,
    size: int | Sequence[int] | None = None,
    *,
    scale: float | Sequence[float] | None = None,
    mode: str = "nearest",
    align_corners: bool = False,
    solver: SolverName = None,
    out: Any = None,
) -> Any:
    """x, of shape (N, C, spatial...), with other spatial sizes: `size`, or floor(`scale` * each).

    "linear" (or "bilinear", "trilinear") weighs the neighbours of the position
    (o + 0.5) / scale - 0.5, and "nearest" copies the nearer one, or the later of two: that is
    torch's "nearest-exact". "nearest_floor" copies the input at floor(o / scale), as torch's
    "nearest" does. With `align_corners`, the first and last samples of x and the result coincide.
    """
    return call(_pose, {"x": x}, (size, scale, mode, align_corners), solver, out)


def resample_backward(
    dy: Any,
    input_shape: Sequence[int],
    *,
    scale: float | Sequence[float] | None = None,
    mode: str = "nearest",
    align_corners: bool = False,
    solver: SolverName = None,
    out: Any = None,
) -> Any:
    """The gradient of `resample` for an x of `input_shape`. Give `scale` if that call had one."""
    return call(_pose_backward, {"dy": dy}, (input_shape, scale, mode, align_corners), solver, out)


def _pose(
    device: str, size: Any, scale: Any, mode: str, align_corners: bool, x: Tensor
) -> Resample:
    if size is not None and scale is not None:
        raise ArgumentError(f"size={size!r} and scale={scale!r} are both given; keep one")
    return Resample.on(
        x, device, x=x.shape, size=size, scale=scale, mode=mode, align_corners=align_corners
    )


def _pose_backward(
    device: str, input_shape: Any, scale: Any, mode: str, align_corners: bool, dy: Tensor
) -> ResampleBackward:
    shape, size = f.shape_of("input_shape", input_shape), dy.shape[2:]
    if len(dy.shape) != len(shape) or dy.shape[:2] != shape[:2] or not all(size + shape[2:]):
        raise ArgumentError(
            f"dy has shape {dy.shape}, which does not fit input_shape={shape}; they need the same "
            "N and C, and as many spatial axes, none of them empty"
        )
    return ResampleBackward.on(
        dy, device, x=shape, size=size, scale=scale, mode=mode, align_corners=align_corners
    )

"""The gradients of pooling. Each takes the forward input's shape, and gives dx in dy's layout."""

from typing import Any

from kernelry.ops.call import SolverName, call
from kernelry.ops.pool import SLIDING, layout_of
from kernelry.problems import PoolBackward, Tensor
from kernelry.problems.fields import shape_of


def max_pool_backward(
    dy: Any,
    indices: Any,
    input_shape: Any,
    window: Any,
    *,
    stride: Any = None,
    padding: Any = 0,
    dilation: Any = 1,
    ceil_mode: bool = False,
    solver: SolverName = None,
    out: Any = None,
) -> Any:
    """The gradient of `max_pool`: each dy is added at the index that the forward pass returned.

    An index outside the plane is ignored. So may be any other that is not in its window.
    """
    options = input_shape, (window, stride, padding, dilation, ceil_mode)
    return call(_pose, {"dy": dy, "indices": indices}, options, solver, out)


def avg_pool_backward(
    dy: Any,
    input_shape: Any,
    window: Any,
    *,
    stride: Any = None,
    padding: Any = 0,
    dilation: Any = 1,
    ceil_mode: bool = False,
    count_include_pad: bool = True,
    solver: SolverName = None,
    out: Any = None,
) -> Any:
    """The gradient of `avg_pool`."""
    options = input_shape, (window, stride, padding, dilation, ceil_mode, count_include_pad)
    return call(_pose, {"dy": dy}, options, solver, out)


def adaptive_max_pool_backward(
    dy: Any, indices: Any, input_shape: Any, *, solver: SolverName = None, out: Any = None
) -> Any:
    """The gradient of `adaptive_max_pool`, whose `output_size` dy shows."""
    return call(_pose_adaptive, {"dy": dy, "indices": indices}, (input_shape, None), solver, out)


def adaptive_avg_pool_backward(
    dy: Any, input_shape: Any, *, solver: SolverName = None, out: Any = None
) -> Any:
    """The gradient of `adaptive_avg_pool`, whose `output_size` dy shows."""
    return call(_pose_adaptive, {"dy": dy}, (input_shape, None), solver, out)


def global_max_pool_backward(
    dy: Any, indices: Any, input_shape: Any, *, solver: SolverName = None, out: Any = None
) -> Any:
    """The gradient of `global_max_pool`."""
    return call(_pose_adaptive, {"dy": dy, "indices": indices}, (input_shape, 1), solver, out)


def global_avg_pool_backward(
    dy: Any, input_shape: Any, *, solver: SolverName = None, out: Any = None
) -> Any:
    """The gradient of `global_avg_pool`."""
    return call(_pose_adaptive, {"dy": dy}, (input_shape, 1), solver, out)


def _pose(
    device: str, input_shape: Any, sliding: tuple[Any, ...], **arrays: Tensor
) -> PoolBackward:
    return _problem(device, input_shape, dict(zip(SLIDING, sliding)), **arrays)


def _pose_adaptive(
    device: str, input_shape: Any, size: int | None, **arrays: Tensor
) -> PoolBackward:
    sizes = arrays["dy"].shape[2:]
    if size or len(sizes) != len(shape_of("input_shape", input_shape)) - 2:
        sizes = (1,)  # With the wrong number of axes, the check of dy's shape has the last word.
    return _problem(device, input_shape, {"output_size": sizes}, **arrays)


def _problem(
    device: str, input_shape: Any, fields: dict[str, Any], dy: Tensor, indices: Tensor | None = None
) -> PoolBackward:
    x, kind = shape_of("input_shape", input_shape), "max" if indices else "avg"
    return PoolBackward.on(dy, device, layout=layout_of(dy), x=x, kind=kind, **fields)

"""The gradients of pooling. Each takes the forward input's shape, and gives dx in dy's layout."""

from typing import Any

from kernelry.errors import ArgumentError
from kernelry.ops.call import SolverName, call
from kernelry.ops.pool import layout_of, sliding_fields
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
    return _problem(device, input_shape, sliding_fields(sliding), **arrays)


def _pose_adaptive(
    device: str, input_shape: Any, size: int | None, **arrays: Tensor
) -> PoolBackward:
    sizes, x = arrays["dy"].shape[2:], shape_of("input_shape", input_shape)
    if len(sizes) != len(x) - 2:
        raise ArgumentError(
            f"dy has shape {arrays['dy'].shape}, but input_shape={x} has {len(x)} axes; "
            "give the whole shape of the forward input"
        )
    return _problem(device, input_shape, {"output_size": size or sizes}, **arrays)


def _problem(
    device: str, input_shape: Any, fields: dict[str, Any], dy: Tensor, indices: Tensor | None = None
) -> PoolBackward:
    x, kind = shape_of("input_shape", input_shape), "max" if indices else "avg"
    problem = PoolBackward.on(dy, device, layout=layout_of(dy), x=x, kind=kind, **fields)
    if dy.shape != problem.y:
        raise ArgumentError(
            f"dy has shape {dy.shape}, but this pooling of input_shape={x} gives {problem.y}; "
            "pass the input's shape and the arguments of the forward call"
        )
    return problem

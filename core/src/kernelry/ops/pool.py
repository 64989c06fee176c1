"""Pooling over the one to three spatial axes of x, (N, C, spatial...)."""

from typing import Any

from kernelry.errors import ArgumentError
from kernelry.ops.call import SolverName, call
from kernelry.problems import Pool, Tensor
from kernelry.problems.fields import is_sequence
from kernelry.problems.tensor import Shape

_SLIDING = "window", "stride", "padding", "dilation", "ceil_mode", "count_include_pad"
"""The fields that a call gives, in the order of its options."""


def max_pool(
    x: Any,
    window: Any,
    *,
    stride: Any = None,
    padding: Any = 0,
    dilation: Any = 1,
    ceil_mode: bool = False,
    return_indices: bool = False,
    solver: SolverName = None,
    out: Any = None,
) -> Any:
    """The largest value of each window, or NaN if it holds one.

    `window`, `stride` (by default the window) and `dilation` are an int or one per axis; `padding`
    may also be (before, after) per axis, "same" or "valid". With `return_indices` the result is
    (y, indices): int64 places within a row-major plane, of the window's last NaN or else of the
    first of its largest values. A window that holds padding only gives -inf and the index -1.
    """
    options = "max", return_indices, (window, stride, padding, dilation, ceil_mode)
    return call(_pose, {"x": x}, options, solver, out)


def avg_pool(
    x: Any,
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
    """The mean of each window; the arguments are those of `max_pool`.

    Padding counts as zeros if `count_include_pad`; what `ceil_mode` adds beyond it never counts.
    A window that holds padding only gives 0. It is summed before it is divided, so values near the
    largest of their type can give infinity; so can the adaptive and global means.
    """
    options = "avg", False, (window, stride, padding, dilation, ceil_mode, count_include_pad)
    return call(_pose, {"x": x}, options, solver, out)


def adaptive_max_pool(
    x: Any,
    output_size: Any,
    *,
    return_indices: bool = False,
    solver: SolverName = None,
    out: Any = None,
) -> Any:
    """`max_pool` over the windows that give `output_size`: an int, or an int or None per axis.

    Of m windows over n positions, number i reaches from floor(i n / m) to ceil((i + 1) n / m).
    """
    return call(_pose_adaptive, {"x": x}, ("max", return_indices, output_size), solver, out)


def adaptive_avg_pool(
    x: Any, output_size: Any, *, solver: SolverName = None, out: Any = None
) -> Any:
    """The means of the windows of `adaptive_max_pool`."""
    return call(_pose_adaptive, {"x": x}, ("avg", False, output_size), solver, out)


def global_max_pool(
    x: Any, *, return_indices: bool = False, solver: SolverName = None, out: Any = None
) -> Any:
    """The largest value of each plane, as (N, C, 1...)."""
    return call(_pose_adaptive, {"x": x}, ("max", return_indices, 1), solver, out)


def global_avg_pool(x: Any, *, solver: SolverName = None, out: Any = None) -> Any:
    """The mean of each plane, as (N, C, 1...)."""
    return call(_pose_adaptive, {"x": x}, ("avg", False, 1), solver, out)


def layout_of(main: Tensor) -> str:
    return "NHWC" if main.channels_last else "NCHW"


def _sizes(name: str, value: Any) -> Any:
    """To a problem, None would ask for the other kind of windows, which the function lacks."""
    if value is None:
        raise ArgumentError(f"{name}=None gives no size; pass an int, or one for each spatial axis")
    return value


def sliding_fields(options: tuple[Any, ...]) -> dict[str, Any]:
    return dict(zip(_SLIDING, options), window=_sizes("window", options[0]))


def _kept_sizes(output_size: Any, x: Shape) -> Any:
    """With the input's size wherever `output_size` has None."""
    if not is_sequence(output_size) or len(output_size) != len(x) - 2:
        return _sizes("output_size", output_size)
    return [size if wanted is None else wanted for wanted, size in zip(output_size, x[2:])]


def _pose(device: str, kind: str, indices: bool, sliding: tuple[Any, ...], x: Tensor) -> Pool:
    fields = sliding_fields(sliding)
    return Pool.on(x, device, layout=layout_of(x), x=x.shape, kind=kind, indices=indices, **fields)


def _pose_adaptive(device: str, kind: str, indices: bool, output_size: Any, x: Tensor) -> Pool:
    fields = {"indices": indices, "output_size": _kept_sizes(output_size, x.shape)}
    return Pool.on(x, device, layout=layout_of(x), x=x.shape, kind=kind, **fields)

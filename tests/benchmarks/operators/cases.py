"""Each operator and gradient as a pair of calls on the same memory: ours and PyTorch's."""

from collections.abc import Callable
from functools import partial

import attrs
import ml_dtypes
import numpy as np
import torch
from torch.nn import functional as F

import kernelry as kr

aten = torch.ops.aten
CASES = {}


@attrs.frozen
class Pair:
    ours: Callable
    theirs: Callable
    reads: tuple
    """The large inputs."""


def as_array(tensor):
    if tensor.dtype is torch.bfloat16:
        return tensor.view(torch.int16).numpy().view(ml_dtypes.bfloat16)
    return tensor.numpy()


def like(tensor):
    return torch.empty_like(tensor).normal_()


def vector(x, size=None):
    return torch.rand(size or x.shape[1], dtype=x.dtype) + 0.5


def case(family, **variants):
    """Registers `build(own, x, variant)`, where `own` makes a tensor our kind of array."""

    def register(build):
        for name, variant in (variants or {"": ()}).items():
            CASES[f"{build.__name__} {name}".strip()] = family, partial(build, variant=variant)
        return build

    return register


def pair(own, ours, theirs, *tensors):
    """Both functions take these tensors."""
    arrays = [own(tensor) for tensor in tensors]
    return Pair(lambda: ours(*arrays), lambda: theirs(*tensors), tensors)


@case("batchnorm")
def batch_norm(own, x, variant):
    return pair(own, kr.batch_norm, F.batch_norm, x, *(vector(x) for _ in range(4)))


@case("batchnorm")
def batch_norm_train(own, x, variant):
    def ours(x, scale, bias, mean, var):
        return kr.batch_norm_train(x, scale, bias, running_mean=mean, running_var=var)[0]

    def theirs(x, scale, bias, mean, var):
        return F.batch_norm(x, mean, var, scale, bias, True)

    return pair(own, ours, theirs, x, *(vector(x) for _ in range(4)))


def _statistics(x, axes):
    wide = x.to(torch.promote_types(x.dtype, torch.float32))
    return wide.mean(axes, keepdim=True), (
        wide.var(axes, correction=0, keepdim=True) + 1e-5
    ) ** -0.5


@case("batchnorm")
def batch_norm_backward(own, x, variant):
    def theirs(x, dy, scale, mean, inv_std):
        wanted = [True] * 3
        return aten.native_batch_norm_backward.default(
            dy, x, scale, None, None, mean, inv_std, True, 1e-5, wanted
        )

    mean, inv_std = (each.flatten() for each in _statistics(x, (0, 2, 3)))
    scale = vector(x).to(mean.dtype)
    return pair(own, kr.batch_norm_backward, theirs, x, like(x), scale, mean, inv_std)


_WINDOWS = {"3x3/2": (3, 2, 1), "2x2/2": (2, 2, 0), "3x3/1": (3, 1, 1)}


@case("pooling", **_WINDOWS)
def max_pool(own, x, variant):
    k, s, p = variant
    return pair(
        own, lambda x: kr.max_pool(x, k, stride=s, padding=p), lambda x: F.max_pool2d(x, k, s, p), x
    )


@case("pooling", **_WINDOWS)
def avg_pool(own, x, variant):
    k, s, p = variant
    return pair(
        own, lambda x: kr.avg_pool(x, k, stride=s, padding=p), lambda x: F.avg_pool2d(x, k, s, p), x
    )


@case("pooling")
def max_pool_with_indices(own, x, variant):
    return pair(
        own,
        lambda x: kr.max_pool(x, 3, stride=2, padding=1, return_indices=True),
        lambda x: F.max_pool2d(x, 3, 2, 1, return_indices=True),
        x,
    )


@case("pooling")
def max_pool_backward(own, x, variant):
    y, indices = F.max_pool2d(x, 3, 2, 1, return_indices=True)
    shape, backward = tuple(x.shape), aten.max_pool2d_with_indices_backward.default
    return pair(
        own,
        lambda dy, at: kr.max_pool_backward(dy, at, shape, 3, stride=2, padding=1),
        lambda dy, at: backward(dy, x, [3], [2], [1], [1], False, at),
        like(y),
        indices,
    )


@case("pooling")
def avg_pool_backward(own, x, variant):
    shape = tuple(x.shape)
    return pair(
        own,
        lambda dy: kr.avg_pool_backward(dy, shape, 3, stride=2, padding=1),
        lambda dy: aten.avg_pool2d_backward.default(dy, x, [3], [2], [1], False, True, None),
        like(F.avg_pool2d(x, 3, 2, 1)),
    )


@case("pooling")
def global_avg_pool(own, x, variant):
    return pair(own, lambda x: kr.global_avg_pool(x), lambda x: F.adaptive_avg_pool2d(x, 1), x)


@case("pooling")
def adaptive_avg_pool(own, x, variant):
    return pair(own, lambda x: kr.adaptive_avg_pool(x, 5), lambda x: F.adaptive_avg_pool2d(x, 5), x)


_FUNCTIONS = {"relu": torch.relu, "sigmoid": torch.sigmoid, "tanh": torch.tanh}
_FUNCTIONS |= {name: getattr(F, name) for name in ("gelu", "silu", "hardswish", "softplus")}


@case("activation", **{name: name for name in _FUNCTIONS})
def activation(own, x, variant):
    function = _FUNCTIONS[variant]
    return pair(own, lambda x: kr.activation(x, variant), lambda x: function(x), x)


_GRADIENTS = {
    "relu": lambda x, dy: aten.threshold_backward.default(dy, x, 0),
    "gelu": lambda x, dy: aten.gelu_backward.default(dy, x),
    "silu": lambda x, dy: aten.silu_backward.default(dy, x),
}


@case("activation", **{name: name for name in _GRADIENTS})
def activation_backward(own, x, variant):
    return pair(
        own, lambda x, dy: kr.activation_backward(x, dy, variant), _GRADIENTS[variant], x, like(x)
    )


@case("normalization", channels=1, rows=-1)
def softmax(own, x, variant):
    return pair(own, lambda x: kr.softmax(x, variant), lambda x: torch.softmax(x, variant), x)


def _rows(x):
    """The same memory as a matrix: a row is a pixel in channels last, else a plane."""
    if x.is_contiguous():
        return x.flatten(2).flatten(0, 1)
    return x.permute(0, 2, 3, 1).flatten(0, 2)


@case("normalization")
def log_softmax(own, x, variant):
    return pair(own, lambda x: kr.log_softmax(x), lambda x: torch.log_softmax(x, -1), _rows(x))


@case("normalization")
def softmax_backward(own, x, variant):
    y = torch.softmax(_rows(x), -1)
    return pair(
        own,
        lambda y, dy: kr.softmax_backward(y, dy),
        lambda y, dy: torch._softmax_backward_data(dy, y, -1, y.dtype),
        y,
        like(y),
    )


@case("normalization")
def layer_norm(own, x, variant):
    size = (x := _rows(x)).shape[1:]
    return pair(
        own,
        lambda x, scale, bias: kr.layer_norm(x, scale, bias),
        lambda x, scale, bias: F.layer_norm(x, size, scale, bias),
        *(x, vector(x), vector(x)),
    )


@case("normalization")
def layer_norm_backward(own, x, variant):
    def theirs(x, dy, scale, mean, inv_std):
        return aten.native_layer_norm_backward.default(
            dy, x, size, mean, inv_std, scale, scale, [True] * 3
        )

    size = (x := _rows(x)).shape[1:]
    mean, inv_std = _statistics(x, 1)
    scale = vector(x).to(mean.dtype)
    return pair(own, kr.layer_norm_backward, theirs, x, like(x), scale, mean, inv_std)


@case("elementwise", arrays=False, channels=True)
def add(own, x, variant):
    other = vector(x).view(-1, 1, 1) if variant else like(x)
    return pair(own, lambda a, b: kr.binary(a, b, "add"), lambda a, b: torch.add(a, b), x, other)


@case("elementwise")
def sum_of_three(own, x, variant):
    return pair(own, lambda *xs: kr.sum(xs), lambda a, b, c: (a + b).add_(c), x, like(x), like(x))


@case("elementwise")
def prelu(own, x, variant):
    return pair(own, kr.prelu, F.prelu, x, vector(x))


@case("elementwise")
def concat(own, x, variant):
    return pair(own, lambda *xs: kr.concat(xs, 1), lambda *xs: torch.cat(xs, 1), x, like(x))


@case("elementwise")
def shuffle(own, x, variant):
    groups = next(count for count in (4, 3, 2, 1) if x.shape[1] % count == 0)
    return pair(own, lambda x: kr.shuffle(x, groups), lambda x: F.channel_shuffle(x, groups), x)


@case("elementwise")
def reorder_layout(own, x, variant):
    name, other = ("NCHW", torch.contiguous_format)
    if x.is_contiguous():
        name, other = "NHWC", torch.channels_last
    return pair(
        own, lambda x: kr.reorder(x, layout=name), lambda x: x.clone(memory_format=other), x
    )


@case("elementwise")
def reorder_type(own, x, variant):
    dtype = getattr(torch, name := "float16" if x.dtype is torch.float32 else "float32")
    return pair(own, lambda x: kr.reorder(x, dtype=name), lambda x: x.to(dtype), x)


@case(
    "reduction",
    **{"sum of channels": ("sum", torch.sum, (1,)), "mean of planes": ("mean", torch.mean, (2, 3))},
    **{"max of all": ("max", torch.amax, (0, 1, 2, 3))},
)
def reduce(own, x, variant):
    kind, function, axes = variant
    return pair(own, lambda x: kr.reduce(x, kind, axes), lambda x: function(x, axes), x)


@case("reduction")
def prelu_backward(own, x, variant):
    def theirs(x, slope, dy):
        dx, dslope = aten._prelu_kernel_backward.default(dy, x, slope.view(1, -1, 1, 1))
        return dx, dslope.sum((0, 2, 3))

    return pair(own, kr.prelu_backward, theirs, x, vector(x), like(x))


_MODES = {"nearest": ("nearest", "nearest-exact"), "linear": ("linear", "bilinear")}


def _quarter(x):
    """So that the result has about the size of x."""
    small = like(x[:, :, ::2, ::2])
    for axis in 2, 3:  # An output can lie halfway between these, where float32 misleads PyTorch.
        middle = small.shape[axis] // 2
        small.select(axis, middle).copy_(small.select(axis, middle - 1))
    return small


@case("resampling", **_MODES)
def resample(own, x, variant):
    (ours, theirs), size = variant, tuple(x.shape[2:])
    return pair(
        own,
        lambda x: kr.resample(x, size, mode=ours),
        lambda x: F.interpolate(x, size, mode=theirs),
        _quarter(x),
    )


@case("resampling")
def resample_backward(own, x, variant):
    size, shape = tuple(x.shape[2:]), tuple(_quarter(x).shape)
    return pair(
        own,
        lambda dy: kr.resample_backward(dy, shape, mode="linear"),
        lambda dy: aten.upsample_bilinear2d_backward.default(dy, size, shape, False),
        x,
    )


def results_of(call):
    found = call()
    return found if isinstance(found, tuple | list) else [found]


def check(name, contest):
    """Loosely: PyTorch's own long sums drift. The tests hold the promises of accuracy."""
    pairs = list(zip(results_of(contest.ours), results_of(contest.theirs), strict=True))
    # In 16 bits, its gradients of parameters can be off by a tenth.
    for ours, theirs in pairs[: 1 if contest.reads[0].itemsize == 2 else None]:
        mine = as_array(ours) if isinstance(ours, torch.Tensor) else ours
        stride = max(1, len(mine) // 3) if mine.ndim > 1 else 1
        mine, theirs = (np.atleast_1d(a)[::stride].astype("f") for a in (mine, as_array(theirs)))
        limit = (0.1 if contest.reads[0].itemsize == 2 else 2e-3) * max(abs(theirs).max(), 1)
        if mine.shape != theirs.shape or not abs(mine - theirs).max() <= limit:
            raise AssertionError(f"{name} differs from PyTorch")

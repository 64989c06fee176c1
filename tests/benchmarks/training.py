"""Plain calls in each direction beside PyTorch's, each side in its faster layout."""

import math

import torch

import kernelry as kr
from tests.benchmarks.timing import best_times, pause_for_threads

DIRECTIONS = "forward", "data gradient", "weight gradient"


def laid_out(tensor, channels_last):
    return tensor.movedim(1, -1).contiguous().movedim(-1, 1) if channels_last else tensor


def arrays_of(layer, dtype="float32"):
    """x, w and dy, scaled so that no sum leaves the range of float16."""
    x, w, dy = (torch.randn(shape) for shape in (layer.x, layer.w, layer.y))
    scaled = x, w / math.sqrt(math.prod(layer.w[1:])), dy / math.sqrt(dy[:, 0].numel())
    return [tensor.to(getattr(torch, dtype)) for tensor in scaled]


def calls(layer, direction, x, w, dy):
    """PyTorch's and ours."""
    padding = tuple(before for before, _ in layer.padding)
    order = layer.stride, padding, layer.dilation, False, (0,) * layer.rank, layer.groups
    options = dict(zip(("stride", "padding", "dilation"), order), groups=layer.groups)
    backward, shapes = torch.ops.aten.convolution_backward.default, (layer.x, layer.w)
    return {
        "forward": (
            lambda: torch.convolution(x, w, None, *order),
            lambda: kr.conv(x, w, **options),
        ),
        "data gradient": (
            lambda: backward(dy, x, w, None, *order, (True, False, False))[0],
            lambda: kr.conv_backward_data(dy, w, shapes[0], **options),
        ),
        "weight gradient": (
            lambda: backward(dy, x, w, None, *order, (False, True, False))[1],
            lambda: kr.conv_backward_weights(x, dy, shapes[1], **options),
        ),
    }[direction]


def against_torch(layer, direction, dtype="float32"):
    arrays = arrays_of(layer, dtype)
    layouts = ([laid_out(array, last) for array in arrays] for last in (False, True))
    theirs, ours = zip(*(calls(layer, direction, *each) for each in layouts))
    expected = theirs[1]().double()
    # The peer rounds too, and in the half types it is far from our promise.
    allowed = {"float64": 1e-11, "float32": 2e-4}.get(dtype, 0.1) * expected.abs().max()
    for call in ours:
        if not (error := (call() - expected).abs().max()) <= allowed:
            raise AssertionError(f"{layer}, {direction}: the results differ by {error}")
    del expected
    times = best_times([*theirs, *ours], pause_for_threads(), rivals=2)
    return min(times[:2]) / min(times[2:])


def two_threads(layer, direction):
    """Our time on one thread over that on two; None if one takes under a millisecond."""
    ours = calls(layer, direction, *(laid_out(array, True) for array in arrays_of(layer)))[1]
    times = [math.inf, math.inf]
    for threads in (1, 2) * 2:
        kr.set_num_threads(threads)
        ours()
        times[threads - 1] = min(times[threads - 1], *best_times([ours]))
        if times[0] < 1e-3:
            return None
    return times[0] / times[1]


def tenfold(pair, direction):
    """Ten times our time on a layer over that on a problem of ten times its size."""
    both = (
        calls(each, direction, *(laid_out(array, True) for array in arrays_of(each)))[1]
        for each in (pair.small, pair.large)
    )
    small, large = best_times(list(both))
    return 10 * small / large

"""Forward convolution beside PyTorch and the oneDNN inside it. Each function gives a ratio."""

import attrs
import torch

import kernelry as kr
from kernelry.runtime.loading import load_prepared
from kernelry.tuning.choose import choose, context_for
from tests.benchmarks.timing import best_times, pause_for_threads


def _arrays(layer, channels_last):
    layout = torch.channels_last if channels_last else torch.contiguous_format
    return [torch.randn(shape).to(memory_format=layout) for shape in (layer.x, layer.w)]


def _geometry(layer):
    padding = tuple(before for before, _ in layer.padding)
    return {
        "stride": layer.stride,
        "padding": padding,
        "dilation": layer.dilation,
        "groups": layer.groups,
    }


def _ratio(layer, peer, ours):
    expected = peer()
    error = (torch.as_tensor(ours()) - expected).abs().max()
    if not error <= 1e-4 * expected.abs().max():
        raise AssertionError(f"{layer}: the results differ by {error}")
    del expected
    theirs, mine = best_times([peer, ours], pause_for_threads())
    return theirs / mine


def prepared(layer):
    """`kr.Conv` against oneDNN with prepacked weights, channels last."""
    (x, w), geometry = _arrays(layer, channels_last=True), _geometry(layer)
    order = [geometry[name] for name in ("padding", "stride", "dilation", "groups")]
    packed = torch.ops.mkldnn._reorder_convolution_weight(w, *order, x.shape)
    onednn, ours = torch.ops.mkldnn._convolution_pointwise.default, kr.Conv(w, **geometry)
    return _ratio(layer, lambda: onednn(x, packed, None, *order, "none", [], ""), lambda: ours(x))


def plain(layer, channels_last):
    """`kr.conv` against `torch.nn.functional.conv2d`, on the same arrays."""
    (x, w), geometry = _arrays(layer, channels_last), _geometry(layer)
    conv2d = torch.nn.functional.conv2d
    return _ratio(layer, lambda: conv2d(x, w, **geometry), lambda: kr.conv(x, w, **geometry))


def untuned(layer, channels_last, budget):
    """A prepared layer's choice by estimate against its choice after `kr.tune`."""
    problem = attrs.evolve(layer, channels_last=channels_last)
    context = context_for(problem, prepared=True)
    x, w = (torch.randn(shape).numpy() for shape in (layer.x, layer.w))
    x, y = context.device.upload(x, problem.inputs["x"]), context.device.empty(problem.outputs["y"])

    def chosen():
        program = load_prepared(choose(problem, context).solution, ["x", "y"], {"w": w}, context)
        return lambda: program((x, y))

    before = chosen()
    kr.tune(problem, budget)
    tuned, estimated = best_times([chosen(), before])
    return tuned / estimated

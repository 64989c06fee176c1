"""The layers to time: typical ones, ones drawn from a seed, and ones from files."""

import contextlib
import math
import random

import attrs

from kernelry.problems import ConvProblem
from kernelry.problems.tensor import format_shape
from kernelry.solvers import registry


def _layer(batch, channels, filters, size, window, stride=1, groups=1, dilation=1):
    return ConvProblem.of(
        (batch, channels, *size),
        (filters, channels // groups, *window),
        stride=stride,
        padding=[dilation * (taps // 2) for taps in window],
        dilation=dilation,
        groups=groups,
    )


def typical():
    """The kinds of layer in image networks, at each stage of a 224-pixel pyramid."""
    layers = [_layer(1, 3, 64, (224, 224), (7, 7), 2), _layer(1, 3, 32, (224, 224), (3, 3), 2)]
    for size, c in (56, 64), (28, 128), (14, 256), (7, 512):
        here, above = (size, size), (2 * size, 2 * size)
        layers += [
            _layer(1, c, c, here, (3, 3)),
            _layer(1, c // 2, c, above, (3, 3), 2),
            _layer(1, c, 4 * c, here, (1, 1)),
            _layer(1, 4 * c, c, here, (1, 1)),
            _layer(1, 2 * c, 2 * c, here, (3, 3), groups=2 * c),
            _layer(1, 2 * c, 2 * c, here, (3, 3), groups=32),
        ]
    return layers


def fresh(count, seed):
    """Odd sizes, 1 to 1000 channels and batches of 1 to 64, within a bound on work and memory."""
    rng, layers = random.Random(seed), []

    def spread(low, high):
        return round(math.exp(rng.uniform(math.log(low), math.log(high))))

    while len(layers) < count:
        kind = rng.choice(["3x3", "3x3", "1x1", "dense", "depthwise", "grouped", "stem"])
        channels, filters, groups = spread(1, 1000), spread(1, 1000), 1
        taps, stride, dilation = rng.choice([3, 3, 5, 7]), rng.choice([1, 1, 2]), 1
        if kind == "3x3":
            channels, filters, taps, stride = spread(32, 1000), spread(32, 1000), 3, 1
        elif kind == "1x1":
            taps = 1
        elif kind == "dense":
            dilation = rng.choice([1, 1, 2])
        elif kind == "depthwise":
            groups = filters = channels
        elif kind == "grouped":
            groups = spread(2, 32)
            channels, filters = groups * spread(2, 32), groups * spread(2, 32)
        else:
            channels, filters = rng.randint(1, 4), spread(8, 96)
        size = spread(7, 230)
        size = size, max(5, round(size * rng.uniform(0.7, 1.4)))
        layer = _layer(
            spread(1, 64), channels, filters, size, (taps, taps), stride, groups, dilation
        )
        if layer.flops < 8e9 and sum(t.nbytes for t in layer.operands.values()) < 1e8:
            layers.append(layer)
    return layers


def from_files(paths):
    """The peers pad both ends alike, so every contestant gets such padding."""
    layers = []
    for path in paths:
        with path.open(encoding="utf-8-sig") as file:
            problems = registry.installed().reader.read_file(file, str(path))
        layers += [_symmetric(problem) for problem in problems]
    return layers


def _symmetric(problem):
    def padded(padding):
        return problem.from_fields(problem.fields() | {"padding": "x".join(map(str, padding))})

    with contextlib.suppress(ValueError):
        return padded(before for before, _ in problem.padding)
    return padded(map(max, problem.padding))


def at_batches(layers, batches):
    resized = (attrs.evolve(layer, x=(n, *layer.x[1:])) for n in batches for layer in layers)
    return list(dict.fromkeys(resized))


@attrs.frozen
class Pair:
    small: ConvProblem
    large: ConvProblem

    def __str__(self):
        return f"{self.small}, then x={format_shape(self.large.x)}"


def tenfold_pairs():
    """Layers, each with one of ten times its batch, area or length. All outgrow a core's cache."""
    pairs = []
    for c, k, size, *rest in (
        (64, 64, 56, (3, 3)),
        (256, 64, 56, (1, 1)),
        (64, 128, 56, (3, 3), 2),
        (144, 144, 56, (3, 3), 1, 144),
        (3, 64, 224, (7, 7), 2),
        (1, 1, 500, (31, 31)),
    ):
        small = _layer(2, c, k, (size, size), *rest)
        pairs.append((small, _layer(20, c, k, (size, size), *rest)))
        pairs.append((small, _layer(2, c, k, (2 * size, 5 * size), *rest)))
    for c, length, taps in (1, 10**6, 1001), (64, 10**4, 9):
        pairs.append(tuple(_layer(1, c, c, (n,), (taps,)) for n in (length, 10 * length)))
    return [Pair(*pair) for pair in pairs]


def is_narrow(layer):
    """Depthwise and grouped layers and stems, whose gradients have a target of their own."""
    return layer.groups > 1 or layer.x[1] <= 4


def is_dense_3x3(layer):
    """The layers that have a target of their own, since Winograd's method suits them."""
    plain = layer.window == (3, 3) and layer.stride == layer.dilation == (1, 1)
    return plain and layer.groups == 1 and min(layer.w[:2]) >= 32 and min(layer.x[2:]) >= 14

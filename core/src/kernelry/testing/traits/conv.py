"""Random convolutions and their gradients."""

import math
from collections.abc import Mapping
from typing import Any

import attrs

from kernelry.problems import (
    ConvBackwardBias,
    ConvBackwardData,
    ConvBackwardWeights,
    ConvProblem,
    Integers,
    Problem,
)
from kernelry.problems.activations import ACTIVATIONS
from kernelry.problems.dtypes import BYTES
from kernelry.testing.traits import Draw, for_axes, pick

PRIMITIVES = "conv", "conv_backward_data", "conv_backward_weights", "conv_backward_bias"

# The reference's time grows with each of these.
_MOST_PRODUCTS = 1 << 25
_MOST_GATHERED = 1 << 20
_MOST_WEIGHTS = 1 << 19


_CHANNELS = pick(
    (2, [1]),
    (3, range(2, 9)),
    (2, [8, 16, 32, 48, 64, 128]),
    (3, range(9, 70)),
    (2, range(70, 300)),
    (1, range(300, 2200)),
)
_UNEVEN = [(before, after) for before in range(4) for after in range(4)]
_WIDE = [(9, 0), (1, 12), (20, 19)]
_CROPPING = [(-1, 0), (2, -3), (-5, -2)]

TRAITS: dict[str, Draw] = {
    "rank": pick((1, [1, 3]), (2, [2])),
    "batch": pick((3, [1]), (2, [2, 3, 5])),
    "groups": pick((5, [1]), (2, [2, 3, 4, 5]), (1, [8, 16, 32, 64]), (2, range(6, 150))),
    # Of one group: depthwise with a multiplier, as many filters as channels, or any two numbers.
    "widths": lambda random: random.choices(
        [
            (1, random.choice([1, 1, 1, 2, 3])),
            (random.choice([2, 3, 4, 8, 16]),) * 2,
            (_CHANNELS(random), _CHANNELS(random)),
        ],
        [2, 1, 7],
    )[0],
    "output": for_axes(
        pick((1, [1, 2]), (4, range(3, 20)), (3, range(20, 70)), (1, [131, 700])), 0
    ),
    "window": for_axes(pick((5, [3]), (2, [1]), (2, [2, 4, 5, 7]), (1, [5, 6, 9, 11])), 0.7),
    "stride": for_axes(pick((6, [1]), (3, [2]), (1, [3, 4, 5])), 0.7),
    "dilation": for_axes(pick((3, [1]), (1, [2, 2, 3, 5])), 0.7),
    "padding": for_axes(
        pick((3, [(0, 0)]), (3, [(1, 1)]), (3, _UNEVEN), (1, _WIDE), (1, _CROPPING)), 0.7
    ),
    "unread": for_axes(pick((1, range(5))), 0),  # what a stride leaves over at the end of x
    "bias": pick((1, [False, True])),
    # Each activation and type needs kernels of its own, so most problems have the usual ones.
    "activation": pick((8, [None]), (1, ["relu"]), (1, list(ACTIVATIONS))),
    "dtype": pick((3, ["float32"]), (1, ["float64", "float16", "bfloat16", *BYTES])),
    "integers": lambda random: Integers(
        random.choice(["int8", *BYTES]),
        random.choice(["int32", *BYTES]),
        x_zero=random.random() < 0.6,
        w_zero=random.random() < 0.3,
    ),
    "residual": pick((6, [False]), (1, [True])),
    "channels_last": pick((1, [False, True])),
    "w_channels_last": pick((2, [False]), (1, [True])),
}


def build(traits: Mapping[str, Any], primitive: str, device: str) -> Problem | None:
    """The problem with those traits, on an image small enough to check; None if there is none."""
    if not (forward := _unfused(traits, device)):
        return None
    if primitive == "conv":
        fused = {name: traits[name] for name in ("bias", "activation", "residual")}
        if forward.integers:
            fused |= {"activation": traits["activation"] and "relu", "residual": False}
        return attrs.evolve(forward, **fused)
    if forward.integers:
        return None
    return {
        "conv_backward_data": ConvBackwardData(forward, traits["bias"]),
        "conv_backward_weights": ConvBackwardWeights(forward),
        "conv_backward_bias": ConvBackwardBias(
            forward.y, forward.dtype, forward.channels_last, device
        ),
    }[primitive]


def _unfused(traits: Mapping[str, Any], device: str) -> ConvProblem | None:
    rank, batch, groups = traits["rank"], traits["batch"], traits["groups"]
    channels, filters = traits["widths"]
    output, window, stride, dilation, padding, unread = (
        traits[name][:rank]
        for name in ("output", "window", "stride", "dilation", "padding", "unread")
    )
    w = (groups * filters, channels, *window)
    gathered = groups * max(channels, filters) * max(math.prod(window), math.prod(stride))
    most_pixels = min(_MOST_PRODUCTS // math.prod(w), _MOST_GATHERED // gathered) // batch
    if math.prod(w) > _MOST_WEIGHTS or not most_pixels:
        return None
    while math.prod(output) > most_pixels:
        output[output.index(max(output))] //= 2
    sizes = [
        max(1, (outputs - 1) * step + (taps - 1) * gap + 1 + rest % step - sum(pair))
        for outputs, taps, step, gap, pair, rest in zip(
            output, window, stride, dilation, padding, unread
        )
    ]
    options = ("groups", "dtype", "channels_last", "w_channels_last")
    problem = ConvProblem.of(
        (batch, groups * channels, *sizes),
        w,
        stride=stride,
        padding=padding,
        dilation=dilation,
        integers=traits["integers"] if traits["dtype"] in BYTES else None,
        device=device,
        cropping=True,
        **{name: traits[name] for name in options},
    )
    # Wide padding adds outputs, and dilation inputs.
    fits = math.prod(problem.y[2:]) <= most_pixels and math.prod(problem.x) <= _MOST_GATHERED
    return problem if fits else None

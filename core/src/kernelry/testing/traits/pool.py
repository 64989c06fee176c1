"""Random poolings and their gradients."""

import math
from collections.abc import Mapping
from typing import Any

import attrs

from kernelry.errors import ArgumentError
from kernelry.problems import Pool, PoolBackward, Problem, Tensor
from kernelry.testing.traits import ARRAYS, FLAG, Draw, for_axes, operation, pick, shape_of

PRIMITIVES = "pool", "pool_backward"

_MOST_ELEMENTS = 1 << 15
_MOST_TAPS = 1 << 20
_UNEVEN = [(before, after) for before in range(4) for after in range(4)]

TRAITS: dict[str, Draw] = ARRAYS | {
    "rank": pick((1, [1, 3]), (3, [2])),
    "batch": pick((1, [1, 2, 3])),
    "kind": pick((1, ["max", "avg"])),
    "indices": FLAG,
    "windows": pick((6, ["sliding"]), (2, ["adaptive"]), (1, ["global"])),
    "output_size": for_axes(pick((3, range(1, 9)), (1, range(9, 40))), 0.5),
    "window": for_axes(pick((5, [2, 3]), (3, [1, 4, 5, 7]), (1, [9, 13, 20, 40])), 0.6),
    "stride": for_axes(pick((6, [1, 2]), (2, [3, 4, 5]), (1, [7, 20])), 0.6),
    "dilation": for_axes(pick((4, [1]), (1, [2, 2, 3, 6])), 0.7),
    "padding": for_axes(pick((5, [(0, 0), (1, 1)]), (3, _UNEVEN), (1, [(9, 0), (6, 20)])), 0.7),
    "ceil_mode": FLAG,
    "cropped": pick((2, [False]), (1, [True])),
    "count_include_pad": FLAG,
}


def build(traits: Mapping[str, Any], primitive: str, device: str) -> Problem | None:
    rank = traits["rank"]
    fields = {
        "x": (traits["batch"], *shape_of(traits, rank + 1, _MOST_ELEMENTS)),
        "kind": traits["kind"],
    }
    if traits["windows"] == "sliding":
        fields |= {n: traits[n][:rank] for n in ("window", "stride", "dilation", "padding")}
        fields |= {name: traits[name] for name in ("ceil_mode", "count_include_pad")}
    else:
        fields["output_size"] = 1 if traits["windows"] == "global" else traits["output_size"][:rank]
    if primitive == "pool":
        fields["indices"] = traits["indices"] and traits["kind"] == "max"
    try:
        problem = operation(Pool if primitive == "pool" else PoolBackward, traits, device, **fields)
    except ArgumentError:  # The window is larger than the input.
        return None
    if traits["cropped"]:
        problem = problem.laid_out({name: _cropped(t) for name, t in problem.operands.items()})
    taps = math.prod(problem.y) * sum(axis.most_taps for axis in problem.axes)
    return problem if taps <= _MOST_TAPS else None


def _cropped(tensor: Tensor) -> Tensor:
    """As part of a larger array. Such gaps are common, and need no kernels of their own."""
    larger = Tensor.ordered(tuple(size + 1 for size in tensor.shape), tensor.dtype, tensor.order)
    return attrs.evolve(tensor, strides=larger.strides)

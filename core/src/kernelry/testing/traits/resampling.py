"""The traits of resampling and of its gradient."""

import math
from collections.abc import Mapping
from typing import Any

from kernelry.problems import Problem, Resample, ResampleBackward
from kernelry.testing.traits import ARRAYS, FLAG, MOST_ELEMENTS, for_axes, operation, pick, shape_of

_KINDS = {kind.primitive: kind for kind in (Resample, ResampleBackward)}
_FACTOR = pick((3, [2, 0.5]), (4, [1, 3, 4, 8, 1.5, 1.1, 2.3, 0.9, 0.7, 0.3, 0.04]), (1, [37, 300]))

PRIMITIVES = tuple(_KINDS)
TRAITS = ARRAYS | {
    "axes": pick((3, [2]), (2, [1, 3])),
    "factors": for_axes(_FACTOR, alike=0.5),
    "by_scale": FLAG,
    "mode": pick((3, ["linear"]), (2, ["nearest", "nearest_floor"])),
    "align_corners": pick((3, [False]), (1, [True])),
}


def build(traits: Mapping[str, Any], primitive: str, device: str) -> Problem | None:
    factors = traits["factors"][: traits["axes"]]
    growth = math.prod(max(factor, 1) for factor in factors)
    if growth > MOST_ELEMENTS / 32:
        return None
    x = shape_of(traits, 2 + len(factors), MOST_ELEMENTS // growth)
    size = [max(math.floor(factor * n), 1) for factor, n in zip(factors, x[2:])]
    by_scale = traits["by_scale"] and all(factor * n >= 1 for factor, n in zip(factors, x[2:]))
    fields = {name: traits[name] for name in ("mode", "align_corners")}
    scale = factors if by_scale else None
    return operation(_KINDS[primitive], traits, device, x=x, size=size, scale=scale, **fields)

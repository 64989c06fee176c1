"""Random element-wise functions and their gradients."""

from collections.abc import Mapping
from typing import Any

from kernelry.errors import ArgumentError
from kernelry.problems import Activation, ActivationBackward, Problem
from kernelry.problems.activations import KINDS
from kernelry.testing.traits import ARRAYS, for_axes, operation, pick, shape_of

PRIMITIVES = Activation.primitive, ActivationBackward.primitive

TRAITS = ARRAYS | {
    "rank": pick((1, [0, 1]), (4, range(2, 6))),
    # Each kind needs kernels of its own, so most problems have one that takes a parameter.
    "kind": pick((5, ["elu"]), (1, list(KINDS))),
    "values": for_axes(pick((1, [None]), (2, [-1.5, -0.25, 0.125, 0.75, 2, 2.25])), count=4),
    "from_result": pick((5, [False]), (1, [True])),
}


def build(traits: Mapping[str, Any], primitive: str, device: str) -> Problem | None:
    values = zip(KINDS[traits["kind"]].defaults, traits["values"])
    fields = {
        "x": shape_of(traits, traits["rank"]),
        "kind": traits["kind"],
        "parameters": {name: value for name, value in values if value is not None},
    }
    if primitive == Activation.primitive:
        return operation(Activation, traits, device, **fields)
    try:
        return operation(
            ActivationBackward, traits, device, from_result=traits["from_result"], **fields
        )
    except ArgumentError:  # This function's gradient does not follow from its result.
        return operation(ActivationBackward, traits, device, **fields)

"""The traits of reductions and of PReLU's gradients."""

from collections.abc import Mapping
from typing import Any

from kernelry.problems import Operation, PreluBackward, Reduce
from kernelry.problems.reduction import KINDS, NORMS
from kernelry.testing.traits import ARRAYS, FLAG, for_axes, operation, pick, shape_of

PRIMITIVES = "reduce", "prelu_backward"

TRAITS = ARRAYS | {
    "rank": pick((1, [0, 1, 5]), (6, [2, 3, 4])),
    "reduced": for_axes(FLAG, count=5),
    "kind": pick((1, ["sum", "mean"]), (2, KINDS)),
    "keepdims": FLAG,
    "p": pick((2, [2]), (1, [1, 1.5, 3])),
    "eps": pick((1, [0]), (1, [1e-3, 1])),
    "slope": pick((1, ["channels"]), (1, ["one", "any"])),
}


def build(traits: Mapping[str, Any], primitive: str, device: str) -> Operation:
    x = shape_of(traits, traits["rank"])
    axes = [axis for axis in range(len(x)) if traits["reduced"][axis]]
    if primitive == "prelu_backward":
        shrunk = tuple(1 if axis in axes else size for axis, size in enumerate(x))
        slope = {"channels": x[1:2], "one": (1,), "any": shrunk}[traits["slope"]]
        return operation(PreluBackward, traits, device, x=x, slope=slope)
    names = "kind", "keepdims", *["p", "eps"] * (traits["kind"] in NORMS)
    return operation(Reduce, traits, device, x=x, axes=axes, **{n: traits[n] for n in names})

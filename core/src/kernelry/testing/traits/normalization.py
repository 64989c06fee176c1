"""The traits of softmax, layer normalisation and their gradients."""

from collections.abc import Mapping
from typing import Any

from kernelry.problems import (
    LayerNorm,
    LayerNormBackward,
    LogSoftmax,
    LogSoftmaxBackward,
    Operation,
    Softmax,
    SoftmaxBackward,
)
from kernelry.testing.traits import ARRAYS, FLAG, operation, pick, shape_of

_KINDS = Softmax, LogSoftmax, SoftmaxBackward, LogSoftmaxBackward, LayerNorm, LayerNormBackward
PRIMITIVES: dict[str, type[Operation]] = {kind.primitive: kind for kind in _KINDS}

TRAITS = ARRAYS | {
    "rank": pick((1, [1, 5]), (6, [2, 3, 4])),
    "from_last": pick((1, [0]), (1, range(5))),
    "eps": pick((3, [1e-5]), (1, [1e-3, 0.5])),
    "scale": pick((3, [True]), (1, [False])),
    "bias": pick((3, [True]), (1, [False])),
    "statistics": FLAG,
    "parameter_dtype": pick((1, [None, "float32"])),
}


def build(traits: Mapping[str, Any], primitive: str, device: str) -> Operation:
    kind, rank = PRIMITIVES[primitive], traits["rank"]
    fields = {"x": shape_of(traits, rank), "axis": -1 - traits["from_last"] % rank}
    if kind in (LayerNorm, LayerNormBackward):
        names = "eps", "scale", "statistics", "parameter_dtype", *["bias"] * (kind is LayerNorm)
        fields |= {name: traits[name] for name in names}
    return operation(kind, traits, device, **fields)

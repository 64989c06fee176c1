"""Batch normalisation."""

from collections.abc import Mapping
from typing import Any

from kernelry.errors import ArgumentError, ArgumentTypeError
from kernelry.problems import (
    BatchNorm,
    BatchNormBackward,
    BatchNormTrain,
    FoldBatchNorm,
    Operation,
    Problem,
)
from kernelry.problems.activations import ACTIVATIONS
from kernelry.problems.batch_norm import MODES
from kernelry.testing.traits import ARRAYS, FLAG, operation, pick, shape_of

_OVER_BATCH = "mode", "activation"
_FIELDS: dict[type[Operation], tuple[str, ...]] = {
    BatchNorm: (*_OVER_BATCH, "statistics_dtype"),
    BatchNormTrain: (*_OVER_BATCH, "statistics_dtype", "running_mean", "running_var", "momentum"),
    BatchNormBackward: (*_OVER_BATCH, "recompute"),
    FoldBatchNorm: ("statistics_dtype", "shift"),
}
PRIMITIVES = {kind.primitive: kind for kind in _FIELDS}

# Each set of operands needs a kernel of its own, so most problems have them all.
_MOSTLY = pick((9, [True]), (1, [False]))
_WIDE = pick((1, [None, "float32"]))
TRAITS = ARRAYS | {
    "rank": pick((1, [2, 3, 4, 4, 5])),
    "mode": pick((1, MODES)),
    "activation": pick((6, [None]), (2, ["relu"]), (1, list(ACTIVATIONS))),
    "eps": pick((3, [1e-5]), (1, [1e-3, 0.5])),
    "momentum": pick((1, [0.1, 0.7, 1.0])),
    "recompute": FLAG,
    **dict.fromkeys(("scale", "bias", "shift", "running_mean", "running_var"), _MOSTLY),
    **dict.fromkeys(("parameter_dtype", "statistics_dtype"), _WIDE),
}


def build(traits: Mapping[str, Any], primitive: str, device: str) -> Problem | None:
    kind = PRIMITIVES[primitive]
    fields = {name: traits[name] for name in ("eps", "scale", "bias", "parameter_dtype")}
    fields |= {name: traits[name] for name in _FIELDS[kind]}
    fields["w" if kind is FoldBatchNorm else "x"] = shape_of(traits, traits["rank"], 1 << 17)
    try:
        return operation(kind, traits, device, **fields)
    except (ArgumentError, ArgumentTypeError):
        return None

"""Random matrix products."""

import math
from collections.abc import Mapping
from typing import Any

from kernelry.problems import Matmul, Problem
from kernelry.problems.activations import ACTIVATIONS
from kernelry.testing.traits import ARRAYS, FLAG, MOST_ELEMENTS, Draw, for_axes, operation, pick

PRIMITIVES = ("matmul",)

_OFTEN = pick((3, [True]), (1, [False]))

TRAITS: dict[str, Draw] = ARRAYS | {
    "layout": pick((6, ["first"]), (1, ["any"])),
    "batch": pick((4, [()]), (3, [(2,), (5,), (37,)]), (2, [(2, 3), (3, 1, 2)])),
    "longer": pick((9, [1]), (1, [40])),  # Sums are split only when they are very long.
    "vector": for_axes(pick((7, [False]), (1, [True])), count=2),
    "transposed": for_axes(FLAG, count=2),
    # Which axes an operand has in full, from the last one on.
    "a_axes": for_axes(_OFTEN),
    "b_axes": for_axes(_OFTEN, alike=0.5),
    "bias_axes": pick(
        (3, [None, (True,)]), (1, [(), (False, True), (True, True), (True, False, True)])
    ),
    "activation": pick((8, [None]), (1, ["relu"]), (1, list(ACTIVATIONS))),
    "residual": pick((3, [False]), (1, [True])),
}


def build(traits: Mapping[str, Any], primitive: str, device: str) -> Problem:
    batch, sizes = traits["batch"], traits["sizes"][:3]
    sizes[1] *= traits["longer"]
    while math.prod(batch) * math.prod(sizes) // min(sizes) > MOST_ELEMENTS:
        sizes[sizes.index(max(sizes))] //= 3
    rows, depth, columns = sizes
    fields: dict[str, Any] = {name: traits[name] for name in ("activation", "residual")}
    for name, matrix, vector, transposed in zip(
        "ab", [(rows, depth), (depth, columns)], traits["vector"], traits["transposed"]
    ):
        shape = _some_axes(batch, traits[f"{name}_axes"]) + matrix[:: -1 if transposed else 1]
        fields |= {name: (depth,) if vector else shape, f"transpose_{name}": transposed}
    if traits["bias_axes"] is not None:
        fields["bias"] = _some_axes(Matmul(**fields).y, traits["bias_axes"])
    return operation(Matmul, traits, device, **fields)


def _some_axes(shape: tuple[int, ...], kept: list[bool]) -> tuple[int, ...]:
    return tuple(size if keep else 1 for size, keep in zip(shape[::-1], kept))[::-1]

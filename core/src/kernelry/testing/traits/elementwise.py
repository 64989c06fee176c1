"""Random problems of arithmetic between arrays, and of copying."""

from collections.abc import Mapping
from random import Random
from typing import Any

from kernelry.problems import Binary, Concat, Operation, Prelu, Reorder, Shuffle, Sum
from kernelry.problems.arithmetic import BINARY_KINDS
from kernelry.problems.reorder import CONVERTED, Parameter
from kernelry.problems.tensor import Shape
from kernelry.testing.traits import ARRAYS, FLAG, MOST_ELEMENTS, operation, pick, shape_of

Traits = Mapping[str, Any]

TRAITS = ARRAYS | {
    "rank": pick((1, [0, 1, 5]), (2, [2, 3]), (3, [4])),
    "axis": pick((1, [1]), (1, range(5))),
    "kind": pick((2, ["add"]), (1, list(BINARY_KINDS))),
    "activation": pick((6, [None]), (1, ["relu", "sigmoid"])),
    "number": pick((8, [None]), (1, ["a", "b"])),
    "members": pick((3, [3]), (1, [1, 2, 5])),
    "groups": pick((1, [2]), (2, range(1, 20))),
    "copied": pick((3, [None]), (1, ["int8", "uint16", "int64"])),
    "converted": pick((3, [None]), (1, CONVERTED)),
    "to_dtype": pick((2, [None]), (1, CONVERTED)),
    "to_layout": pick((1, [None, "NCHW", "NHWC"])),
    "scaled": pick((2, [False]), (1, [True])),
    "divide": FLAG,
}


def _shrunk(shape: Shape, random: Random) -> Shape:
    """A shape that broadcasts to this one, and is often the same."""
    if random.random() < 0.5:
        return shape
    return tuple(random.choice([1, size]) for size in shape)


def _binary(traits: Traits, random: Random, x: Shape) -> tuple[type[Operation], dict[str, Any]]:
    shapes = {"a": random.choice([x, x, _shrunk(x, random)]), "b": _shrunk(x, random)}
    shapes["b"] = shapes["b"][random.choice([0, 0, 1]) :]
    if traits["number"]:
        shapes[traits["number"]] = ()
    return Binary, shapes | {name: traits[name] for name in ("kind", "activation", "number")}


def _sum(traits: Traits, random: Random, x: Shape) -> tuple[type[Operation], dict[str, Any]]:
    return Sum, {"x": [*[x] * (traits["members"] - 1), _shrunk(x, random)]}


def _prelu(traits: Traits, random: Random, x: Shape) -> tuple[type[Operation], dict[str, Any]]:
    return Prelu, {"x": x, "slope": random.choice([x[1:2], x[1:2], (1,), _shrunk(x, random)])}


def _along(x: Shape, axis: int, size: int) -> Shape:
    return (*x[:axis], size, *x[axis + 1 :])


def _concat(traits: Traits, random: Random, x: Shape) -> tuple[type[Operation], dict[str, Any]]:
    axis = traits["axis"] % len(x)
    sizes = [x[axis], *(random.randint(0, x[axis]) for _ in range(traits["members"] - 1))]
    fields = {"x": [_along(x, axis, size) for size in sizes], "axis": axis}
    return Concat, fields | {"dtype": traits["copied"] or traits["dtype"]}


def _shuffle(traits: Traits, random: Random, x: Shape) -> tuple[type[Operation], dict[str, Any]]:
    axis = traits["axis"] % len(x)
    groups = min(traits["groups"], x[axis])
    fields = {"x": _along(x, axis, x[axis] // groups * groups), "groups": groups, "axis": axis}
    return Shuffle, fields | {"dtype": traits["copied"] or traits["dtype"]}


def _reorder(traits: Traits, random: Random, x: Shape) -> tuple[type[Operation], dict[str, Any]]:
    fields = {name: traits[name] for name in ("to_dtype", "to_layout", "divide")}
    if traits["scaled"]:
        shape = random.choice([(), x[1:2]])
        zero_point = random.choice(["source_zero_point", "zero_point"])
        fields |= {"scale": Parameter("float32", shape), zero_point: Parameter("int8", shape)}
    return Reorder, fields | {"x": x, "dtype": traits["converted"] or traits["dtype"]}


PRIMITIVES = {
    "binary": _binary,
    "sum": _sum,
    "prelu": _prelu,
    "concat": _concat,
    "shuffle": _shuffle,
    "reorder": _reorder,
}


def build(traits: Traits, primitive: str, device: str) -> Operation:
    rank = max(traits["rank"], primitive in ("concat", "shuffle"))
    x = shape_of(traits, rank, MOST_ELEMENTS // 4)
    kind, fields = PRIMITIVES[primitive](traits, Random(traits["seed"]), x)
    return operation(kind, traits, device, **fields)

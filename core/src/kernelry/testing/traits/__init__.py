"""Random problems, as traits that can each be drawn again while the others stay.

Each module here has `PRIMITIVES`, their `TRAITS`, and `build(traits, primitive, device)`, which
returns the problem, small enough to check, or None if those traits make none.
"""

import math
from collections.abc import Callable, Mapping, Sequence
from random import Random
from typing import Any, TypeVar

import attrs

from kernelry.problems import Operation, Tensor
from kernelry.problems.tensor import Shape

Draw = Callable[[Random], Any]
AnyOperation = TypeVar("AnyOperation", bound=Operation)

MOST_ELEMENTS = 1 << 18


def pick(*choices: tuple[int, Sequence[Any]]) -> Draw:
    """One of the sequences, by its weight, and then any of its values."""
    weights, sequences = zip(*choices)
    return lambda random: random.choice(random.choices(sequences, weights)[0])


def for_axes(draw: Draw, alike: float = 0, count: int = 3) -> Draw:
    """A value for each of some axes; with the chance `alike`, the same one."""

    def draw_axes(random: Random) -> list[Any]:
        same = random.random() < alike
        return [draw(random)] * count if same else [draw(random) for _ in range(count)]

    return draw_axes


FLAG = pick((1, [False, True]))
SIZE = pick(
    (2, [1]), (4, range(2, 10)), (2, [16, 32, 64]), (4, range(10, 70)), (2, range(70, 3000))
)

ARRAYS: dict[str, Draw] = {
    "sizes": for_axes(SIZE, count=5),
    # Each type needs kernels of its own, so most problems have the usual one.
    "dtype": pick((5, ["float32"]), (2, ["float64", "float16", "bfloat16"])),
    "layout": pick((4, ["first", "last"]), (1, ["any"])),
    "odd": pick((2, [False]), (1, [True])),
    "seed": lambda random: random.getrandbits(32),
}
"""The traits of any `Operation`, which `shape_of` and `operation` read."""


def shape_of(traits: Mapping[str, Any], rank: int, most: int = MOST_ELEMENTS) -> Shape:
    sizes = traits["sizes"][:rank]
    while math.prod(sizes) > most:
        sizes[sizes.index(max(sizes))] //= 3
    return tuple(sizes)


def operation(
    kind: type[AnyOperation], traits: Mapping[str, Any], device: str, /, **fields: Any
) -> AnyOperation:
    """The problem with those fields, and with the traits' type, layout and odd strides."""
    random = Random(traits["seed"])
    problem = kind(**{"dtype": traits["dtype"], "device": device} | fields)
    shuffled = tuple(random.sample(range(problem.rank), problem.rank))
    layout = {"first": "NCHW", "last": "NHWC", "any": shuffled}[traits["layout"]]
    problem = attrs.evolve(problem, layout=fields.get("layout", layout))
    odd = [name for name in problem.operands if traits["odd"] and random.random() < 0.6]
    return problem.laid_out({name: _view(problem.operands[name], random) for name in odd})


def _view(tensor: Tensor, random: Random) -> Tensor:
    """As transposing, slicing, reversing and broadcasting leave an array."""
    order = list(tensor.order)
    if random.random() < 0.3:
        random.shuffle(order)
    strides, step = [0] * len(order), 1
    for axis in reversed(order):
        change = random.choices([1, 2, -1, 0], [9, 1, 1, 1])[0]
        strides[axis] = step * change
        step *= tensor.shape[axis] * max(change, 1) + random.choice([0, 0, 0, 1, 3])
    return attrs.evolve(tensor, strides=tuple(strides))

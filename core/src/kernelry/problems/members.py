"""The field of a problem that takes a list of arrays."""

from collections.abc import Sequence
from typing import Annotated, Any

from kernelry.errors import ArgumentError
from kernelry.problems import fields as f
from kernelry.problems import forms
from kernelry.problems.tensor import Shape

MEMBERS = tuple(f"x{at}" for at in range(64))
"""Their names as operands."""


def check_count(name: str, count: int) -> None:
    if not 1 <= count <= len(MEMBERS):
        raise ArgumentError(f"{name} has {count} members; give from 1 to {len(MEMBERS)}")


def with_batch(shapes: Sequence[Shape], batch: int) -> tuple[Shape, ...]:
    """Of shapes that are broadcast together: those that span the first axis get that size."""
    rank, size = max((len(shape), shape[:1]) for shape in shapes)
    return tuple((batch, *s[1:]) if rank and (len(s), s[:1]) == (rank, size) else s for s in shapes)


def _read(name: str, text: str) -> tuple[Shape, ...]:
    if any("," in member and "x" in member for member in text.lower().split("+")):
        raise ArgumentError(f"{name}={text!r}: join the arrays' shapes by +, such as 2x3+2x5")
    return tuple(forms.read_numbers(name, member) for member in text.split("+"))


def _checked(name: str, shapes: Any) -> tuple[Shape, ...]:
    check_count(name, len(shapes) if f.is_sequence(shapes) else 0)
    return tuple(forms.whole_shape(name, shape) for shape in shapes)


Members = Annotated[
    tuple[Shape, ...],
    forms.Form(_read, lambda shapes: "+".join(map(forms.write_numbers, shapes)), _checked),
]
"""Each one's shape. In the text they are `2x3+2x5`."""

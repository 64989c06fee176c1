"""The field of a problem that takes a list of arrays."""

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


def _read(name: str, text: str) -> tuple[Shape, ...]:
    return tuple(forms.read_numbers(name, member) for member in text.split("+"))


def _checked(name: str, shapes: Any) -> tuple[Shape, ...]:
    check_count(name, len(shapes) if f.is_sequence(shapes) else 0)
    return tuple(forms.whole_shape(name, shape) for shape in shapes)


Members = Annotated[
    tuple[Shape, ...],
    forms.Form(_read, lambda shapes: "+".join(map(forms.write_numbers, shapes)), _checked),
]
"""Each one's shape. In the text they are `2x3+2x5`."""

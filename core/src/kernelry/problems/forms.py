"""The kinds of field that an `Operation` can have: how each is checked, read and written."""

import numbers
import reprlib
import types
import typing
from collections.abc import Callable
from typing import Annotated, Any

import attrs
import numpy as np

from kernelry.errors import ArgumentError, ArgumentTypeError
from kernelry.problems import fields as f
from kernelry.problems.tensor import Shape, format_shape

MOST_AXES = 16


@attrs.frozen
class Form:
    """`read` and `check` take the field's name first, for their errors."""

    read: Callable[[str, str], Any]
    write: Callable[[Any], str] = str
    check: Callable[[str, Any], Any] = lambda name, value: value


def _flag(name: str, value: Any) -> bool:
    if not isinstance(value, int | np.bool_) or value not in (0, 1):
        raise ArgumentTypeError(f"{name}={value!r} must be True or False")
    return bool(value)


def real_number(name: str, value: Any) -> float:
    if not isinstance(value, numbers.Real) or value != value:
        raise ArgumentTypeError(f"{name}={value!r} must be a number")
    try:
        return float(value) + 0.0  # Minus zero would make a second text for an equal problem.
    except OverflowError:
        raise ArgumentError(f"{name} is too large for a float") from None


def read_real(name: str, text: str) -> float:
    try:
        return float(text)
    except ValueError:
        raise ArgumentError(f"{name}={text!r} must be a number, such as 0.5 or 1e-5") from None


def _word(name: str, value: Any) -> str:
    if not isinstance(value, str):
        raise ArgumentTypeError(f"{name}={reprlib.repr(value)} must be a name")
    return value


def read_numbers(name: str, text: str) -> Shape:
    return () if text == "()" else f.parse_numbers(name, text)


def write_numbers(values: Shape) -> str:
    return format_shape(values) or "()"


def whole_shape(name: str, value: Any) -> Shape:
    if not f.is_sequence(value) or len(value) > MOST_AXES:
        text = reprlib.repr(value)
        raise ArgumentError(f"{name}={text} must be a shape, of at most {MOST_AXES} axes")
    return tuple(f.whole_number(name, size, 0) for size in value)


Sizes = Annotated[Shape, Form(read_numbers, write_numbers, whole_shape)]
"""An array's shape."""

# These two take many forms, which `Operation.checked` turns into the one that is annotated.
PerAxis = Annotated[Shape, Form(f.parse_numbers, f.format_numbers)]
Padding = Annotated[f.Padding, Form(lambda _, text: f.parse_padding(text), f.format_padding)]

_PLAIN = {
    bool: Form(f.parse_flag, lambda value: str(value).lower(), _flag),
    int: Form(f.parse_number, str, lambda name, value: f.whole_number(name, value, -f.LARGEST)),
    float: Form(read_real, lambda value: repr(value).removesuffix(".0"), real_number),
    str: Form(lambda _, text: text.lower(), str, _word),
}


def form_of(annotation: Any) -> Form:
    """For bool, int, float, str, `Annotated[..., Form(...)]`, and any of those `| None`."""
    if typing.get_origin(annotation) not in (typing.Union, types.UnionType):
        return _PLAIN.get(annotation) or annotation.__metadata__[0]
    form = form_of(typing.get_args(annotation)[0])
    return Form(
        lambda name, text: None if text.lower() == "none" else form.read(name, text),
        lambda value: "none" if value is None else form.write(value),
        lambda name, value: None if value is None else form.check(name, value),
    )

"""Checks and text forms of the arguments that many primitives share."""

import math
import operator
import re
import reprlib
from collections.abc import Collection, Sequence
from typing import Any

from kernelry.errors import ArgumentError, ArgumentTypeError
from kernelry.problems.tensor import MOST_ELEMENTS, Shape, format_shape

Padding = tuple[tuple[int, int], ...]

LARGEST = 2**40
"""The limit on any one size, stride or padding. Sums of such numbers stay within 64 bits."""

_LAYOUTS = {1: ("NCW", "NWC"), 2: ("NCHW", "NHWC"), 3: ("NCDHW", "NDHWC")}


def whole_number(name: str, value: Any, least: int) -> int:
    try:
        number = operator.index(value)
    except TypeError:
        raise ArgumentTypeError(f"{name}={value!r} must be a whole number") from None
    if not least <= number <= LARGEST:
        raise ArgumentError(f"{name}={value!r} must be from {least} to 2^40")
    return number


def one_of(name: str, value: Any, choices: Collection[str]) -> str:
    if not isinstance(value, str) or value not in choices:
        raise ArgumentError(f"{name}={value!r} is unknown; use one of {', '.join(choices)}")
    return value


def is_sequence(value: Any) -> bool:
    return isinstance(value, list | tuple | range) or getattr(value, "ndim", 0) > 0


def spread(name: str, value: Any, rank: int) -> Sequence[Any]:
    values = list(value) if is_sequence(value) else [value]
    if len(values) not in (1, rank):
        raise ArgumentError(
            f"{name}={value!r} has {len(values)} values; give one, or one for each of the "
            f"{rank} spatial axes"
        )
    return values * (rank // len(values))


def per_axis(name: str, value: Any, rank: int, least: int = 1) -> Shape:
    """One number for each spatial axis, from one for all or one for each."""
    return tuple(whole_number(name, item, least) for item in spread(name, value, rank))


def shape_of(name: str, value: Any) -> Shape:
    if not is_sequence(value) or getattr(value, "ndim", 1) > 1 or not 3 <= len(value) <= 5:
        text = reprlib.repr(value)
        raise ArgumentError(f"{name}={text} must be a whole shape, of three to five numbers")
    return tuple(whole_number(name, size, 0) for size in value)


def check_size(name: str, shape: Shape) -> None:
    if math.prod(shape) > MOST_ELEMENTS:
        raise ArgumentError(
            f"{name} would have shape {format_shape(shape)}, over the limit of 2^48 elements; "
            "check the shapes and the arguments"
        )


def axis_of(name: str, value: Any, shape: Shape) -> int:
    """An axis counted from the front, from one that may be counted from the back."""
    axis = whole_number(name, value, -LARGEST)
    if not -len(shape) <= axis < len(shape):
        choices = f"use {-len(shape)} to {len(shape) - 1}" if shape else "it has none"
        raise ArgumentError(f"{name}={axis} is no axis of the shape {shape}; {choices}")
    return axis % len(shape)


def padding_pairs(
    padding: Any, sizes: Shape, extents: Shape, stride: Shape, cropping: bool = False
) -> Padding:
    """(before, after) for each axis, from any of the forms that `kr.conv` takes."""
    if isinstance(padding, str):
        if one_of("padding", padding, ("same", "valid")) == "valid":
            return ((0, 0),) * len(sizes)
        totals = [max(e - 1 - (n - 1) % s, 0) for n, e, s in zip(sizes, extents, stride)]
        return tuple((total // 2, total - total // 2) for total in totals)
    pairs = []
    for item in spread("padding", padding, len(sizes)):
        pair = item if is_sequence(item) else (item, item)
        if len(pair) != 2:
            raise ArgumentError(f"padding={padding!r}: give a number or (before, after) per axis")
        before, after = (whole_number("padding", end, -LARGEST * cropping) for end in pair)
        pairs.append((before, after))
    return tuple(pairs)


def parse_numbers(name: str, text: str) -> Shape:
    """Numbers joined by `x` or by commas, perhaps in brackets."""
    words = re.split(r"[xX\u00d7,]", text.strip("()[],"))
    if not all(re.fullmatch(r"-?[0-9]{1,19}", word) for word in words):
        raise ArgumentError(f"{name}={text!r} must be whole numbers joined by x, such as 3x3")
    return tuple(map(int, words))


def parse_number(name: str, text: str) -> int:
    number, *more = parse_numbers(name, text)
    if more:
        raise ArgumentError(f"{name}={text!r} must be one number")
    return number


def format_numbers(numbers: Shape) -> str:
    return str(numbers[0]) if len(set(numbers)) == 1 else format_shape(numbers)


def parse_padding(text: str) -> Any:
    """`same`, `valid`, or a value for each axis joined by `x`, each `N` or `BEFORE:AFTER`."""
    if text.isalpha():
        return text.lower()
    if ":" not in text and text.count("(") + text.count("[") < 2:
        return parse_numbers("padding", text)
    pairs = re.findall(r"[(\[]([^()\[\]]*)[)\]]", text)  # As in Python: ((1,2),(0,0))
    if pairs and re.fullmatch(r"[(\[]([(\[][^()\[\]]*[)\]],?)+[)\]]", text):
        return [parse_numbers("padding", pair) for pair in pairs]
    axes = re.split(r"[xX\u00d7,]", text)
    items = [parse_numbers("padding", axis.replace(":", ",")) for axis in axes]
    return [item[0] if len(item) == 1 else item for item in items]


def format_padding(padding: Padding) -> str:
    words = [str(before) if before == after else f"{before}:{after}" for before, after in padding]
    return words[0] if len(set(words)) == 1 else "x".join(words)


def parse_flag(name: str, text: str) -> bool:
    return one_of(name, text.lower(), ("true", "false", "1", "0")) in ("true", "1")


def parse_layout(name: str, text: str) -> bool:
    """Whether the text names a channels-last layout. The number of its letters is not checked."""
    names = {layout: bool(last) for pair in _LAYOUTS.values() for last, layout in enumerate(pair)}
    return names[one_of(name, text.upper(), names)]


def format_layout(channels_last: bool, rank: int) -> str:
    return _LAYOUTS[rank][channels_last]

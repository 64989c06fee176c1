"""Turns one descriptor into a problem, by the rules of benchdnn's own parser."""

import re
from typing import NamedTuple

from kernelry import ArgumentError
from kernelry.problems import ConvProblem

KEY = "(g|mb|ic|oc|[iokspd][dhw])"

_ITEM = re.compile(rf"{KEY}([0-9]{{1,18}})(?![0-9])_?")


class Axis(NamedTuple):
    size: int
    taps: int
    stride: int
    padding: tuple[int, int]
    dilation: int


def read_conv(descriptor: str) -> ConvProblem:
    try:
        return _conv(_values(descriptor.lower()))
    except ArgumentError as error:
        raise ArgumentError(f"benchdnn descriptor {descriptor}: {error}") from None


def _values(text: str) -> dict[str, int]:
    values, at = {}, 0
    while at < len(text) and text[at] != "n":  # The name comes last, and takes the rest.
        if not (item := _ITEM.match(text, at)):
            raise ArgumentError(
                f"cannot read {text[at:]!r}; expected a key and a number, as in ic64"
            )
        if item[1] in values:
            raise ArgumentError(f"{item[1]} is given twice; keep one")
        values[item[1]], at = int(item[2]), item.end()
    return values


def _conv(values: dict[str, int]) -> ConvProblem:
    groups = values.get("g") or 1  # benchdnn writes g0 for weights without an axis of groups.
    for key in "ic", "oc":
        if not values.get(key):
            raise ArgumentError(f"a convolution needs {key}, from 1 up")
        if values[key] % groups:
            raise ArgumentError(f"g{groups} does not divide {key}{values[key]}")
    sizes, window, stride, padding, dilation = zip(*_axes(values))
    return ConvProblem.of(
        (values.get("mb", 2), values["ic"], *sizes),
        (values["oc"], values["ic"] // groups, *window),
        stride=stride,
        padding=padding,
        dilation=dilation,
        groups=groups,
    )


def _axes(values: dict[str, int]) -> list[Axis]:
    given = "".join(axis for axis in "dhw" if f"i{axis}" in values)
    for key, value in values.items():
        neutral = {"s": 1, "p": 0, "d": 0}.get(key[0])
        if key[-1] in "dhw" and key[-1] not in given and value != neutral:
            raise ArgumentError(f"{key}{value} is for an axis without a size; add i{key[-1]}")
    # An axis that stands alone is copied to those after it.
    sources = {"w": "w", "h": "hh", "d": "ddd", "hw": "hw", "dhw": "dhw"}.get(given)
    if not sources:
        raise ArgumentError("give the input's size: iw, ih, id, ih and iw, or all three")
    return [_axis(values, axis) for axis in sources]


def _axis(values: dict[str, int], axis: str) -> Axis:
    size, out, taps, stride, begin, gap = (values.get(key + axis) for key in "iokspd")
    stride, dilation = 1 if stride is None else stride, (gap or 0) + 1  # Dilation counts from 0.
    if not (size and taps and stride):
        raise ArgumentError(f"i{axis} and k{axis} are needed, and they and s{axis} start from 1")
    extent = (taps - 1) * dilation + 1
    if not out:
        begin = begin or 0
        out = _divide(size - extent + 2 * begin, stride) + 1
        if out < 1:
            raise ArgumentError(f"the filter spans {extent}, more than i{axis}{size} when padded")
    total = (out - 1) * stride - size + extent
    begin = _divide(total, 2) if begin is None else begin
    end = total - begin
    # A negative end is inputs that go unused. Less than a stride of those changes nothing.
    if begin < 0 or end <= -stride:
        raise ArgumentError(
            f"o{axis}{out} would crop the input (padding {begin} and {end}); make i{axis} smaller"
        )
    return Axis(size, taps, stride, (begin, max(end, 0)), dilation)


def _divide(dividend: int, divisor: int) -> int:
    """Towards zero, as in C."""
    return dividend // divisor if dividend >= 0 else -(-dividend // divisor)

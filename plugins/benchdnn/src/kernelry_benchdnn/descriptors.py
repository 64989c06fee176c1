"""Turns one descriptor into a problem, by the rules of benchdnn's own parser."""

import re
from typing import Any, NamedTuple

from kernelry import ArgumentError
from kernelry.problems import BatchNormTrain, ConvProblem, Pool, Problem

KEY = "(g|mb|ic|oc|[iokspd][dhw])"

_ITEM = re.compile(rf"{KEY}([0-9]{{1,18}})(?![0-9])_?")
_EPS = re.compile(r"(eps)((?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:e[-+]?[0-9]+)?)_?")

Values = dict[str, Any]


class Axis(NamedTuple):
    size: int
    taps: int
    stride: int
    padding: tuple[int, int]
    dilation: int


def read_descriptor(descriptor: str) -> Problem:
    """A descriptor does not name its operator, so its keys tell."""
    try:
        values = _values(descriptor.lower())
        if values.keys() & {"oc", "g"}:
            return _conv(values)
        return _pool(values) if any(key[0] == "k" for key in values) else _batch_norm(values)
    except ArgumentError as error:
        raise ArgumentError(f"benchdnn descriptor {descriptor}: {error}") from None


def _values(text: str) -> Values:
    values: Values = {}
    at = 0
    while at < len(text) and text[at] != "n":  # The name comes last, and takes the rest.
        if not (item := _ITEM.match(text, at) or _EPS.match(text, at)):
            raise ArgumentError(
                f"cannot read {text[at:]!r}; expected a key and a number, as in ic64"
            )
        if item[1] in values:
            raise ArgumentError(f"{item[1]} is given twice; keep one")
        values[item[1]], at = (float if item[1] == "eps" else int)(item[2]), item.end()
    return values


def _channels(values: Values, key: str, operator: str) -> int:
    if not values.get(key):
        raise ArgumentError(f"{operator} needs {key}, from 1 up")
    return int(values[key])


def _conv(values: Values) -> ConvProblem:
    groups = values.get("g") or 1  # benchdnn writes g0 for weights without an axis of groups.
    for key in "ic", "oc":
        if _channels(values, key, "a convolution") % groups:
            raise ArgumentError(f"g{groups} does not divide {key}{values[key]}")
    sizes, window, stride, padding, dilation = zip(*_axes(values, pooling=False))
    return ConvProblem.of(
        (values.get("mb", 2), values["ic"], *sizes),
        (values["oc"], values["ic"] // groups, *window),
        stride=stride,
        padding=padding,
        dilation=dilation,
        groups=groups,
    )


def _pool(values: Values) -> Pool:
    """The maximum, which is benchdnn's default, of the part of the input that the windows use."""
    channels = _channels(values, "ic", "pooling")
    sizes, window, stride, padding, dilation = zip(*_axes(values, pooling=True))
    x = (values.get("mb", 2), channels, *sizes)
    return Pool(x=x, kind="max", window=window, stride=stride, padding=padding, dilation=dilation)


def _batch_norm(values: Values) -> BatchNormTrain:
    """Training without scale and bias, which is benchdnn's default."""
    for key, value in values.items():
        if key[0] in "ospd":
            raise ArgumentError(
                f"{key}{value} is no key of batchnorm; for pooling add k{key[-1]}, and for a "
                "convolution oc too"
            )
    given = _given(values)
    sizes = [values[f"i{axis}"] for axis in given and _spread(given)]
    x = (values.get("mb", 2), _channels(values, "ic", "batchnorm"), *sizes)
    return BatchNormTrain(x=x, eps=values.get("eps", 1 / 16))


def _given(values: Values) -> str:
    return "".join(axis for axis in "dhw" if f"i{axis}" in values)


def _spread(given: str) -> str:
    """Whose values each spatial axis takes. One that stands alone is copied to those after it."""
    sources = {"w": "w", "h": "hh", "d": "ddd", "hw": "hw", "dhw": "dhw"}.get(given)
    if not sources:
        raise ArgumentError("give the input's size: iw, ih, id, ih and iw, or all three")
    return sources


def _axes(values: Values, pooling: bool) -> list[Axis]:
    if "eps" in values:
        raise ArgumentError("eps is for batchnorm, which has no g, oc or kernel; leave it out")
    given = _given(values)
    for key, value in values.items():
        neutral = {"s": 1, "p": 0, "d": value if pooling else 0}.get(key[0])
        if key[-1] in "dhw" and key[-1] not in given and value != neutral:
            raise ArgumentError(f"{key}{value} is for an axis without a size; add i{key[-1]}")
    return [_axis(values, axis, may_crop=pooling) for axis in _spread(given)]


def _axis(values: Values, axis: str, may_crop: bool) -> Axis:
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
    unused = max(-begin, 0) + (-end if end <= -stride else 0)
    if unused and not (may_crop and unused < size):
        raise ArgumentError(
            f"o{axis}{out} would crop the input (padding {begin} and {end}); make i{axis} smaller"
        )
    return Axis(size - unused, taps, stride, (max(begin, 0), max(end, 0)), dilation)


def _divide(dividend: int, divisor: int) -> int:
    """Towards zero, as in C."""
    return dividend // divisor if dividend >= 0 else -(-dividend // divisor)

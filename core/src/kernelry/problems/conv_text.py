"""The `name=value` words in the text of a convolution or of one of its gradients."""

from collections.abc import Collection, Mapping
from typing import Any

from kernelry.errors import ArgumentError
from kernelry.problems import fields as f
from kernelry.problems.integers import Integers

UNFUSED = (
    "x", "w", "stride", "padding", "dilation", "groups", "dtype", "layout", "w_layout", "device",
)  # fmt: skip
_INTEGERS = "w_dtype", "y_dtype", "x_zero", "w_zero"
_ALL = *UNFUSED, "cropping", "bias", "activation", "residual", *_INTEGERS
_EXAMPLES = {"x": "1x64x56x56", "w": "64x64x3x3", "dy": "1x64x56x56"}
_DEFAULTS = {
    "stride": ["1"],
    "padding": ["0"],
    "dilation": ["1"],
    "groups": ["1"],
    "activation": ["none"],
    "dtype": ["float32"],
    "y_dtype": ["int32"],
    "layout": ["NCW", "NCHW", "NCDHW"],
    "w_layout": ["NCW", "NCHW", "NCDHW"],
    "device": ["cpu"],
}


def read(
    primitive: str, fields: Mapping[str, str], names: Collection[str] = _ALL
) -> dict[str, Any]:
    """The words, of which only those `names` are known, as arguments of a problem."""
    shapes = [name for name in _EXAMPLES if name in names]
    if missing := [name for name in shapes if name not in fields]:
        example = " ".join(f"{name}={_EXAMPLES[name]}" for name in shapes)
        raise ArgumentError(
            f"{primitive} needs {' and '.join(missing)}, as in: {primitive} {example}"
        )
    values: dict[str, Any] = {}
    for name, text in fields.items():
        match f.one_of("field", name, names):
            case "x" | "w" | "dy" | "stride" | "dilation" | "output_padding":
                values[name] = f.parse_numbers(name, text)
            case "groups":
                values[name] = f.parse_number(name, text)
            case "padding":
                values[name] = f.parse_padding(text)
            case "cropping" | "bias" | "residual" | "x_zero" | "w_zero":
                values[name] = f.parse_flag(name, text)
            case "layout" | "w_layout":
                values[name.replace("layout", "channels_last")] = f.parse_layout(name, text)
            case "activation" if text.lower() == "none":
                pass
            case _:
                values[name] = text.lower()
    if integers := {name: values.pop(name) for name in _INTEGERS if name in values}:
        values["integers"] = Integers(integers.pop("w_dtype", values.get("dtype")), **integers)
    return values


def without_defaults(**values: Any) -> dict[str, str]:
    """Flags are left out unless they are set."""
    return {
        name: "true" if value is True else value
        for name, value in values.items()
        if value and value not in _DEFAULTS.get(name, ())
    }

"""The kinds of element-wise function, by the names and with the parameters that callers use.

Names, parameters and defaults are torch's where it has the function, else oneDNN's or MIOpen's.
"""

import math
from collections.abc import Callable, Mapping
from typing import Any

import attrs
import numpy as np

from kernelry.problems.formulas import FORMULAS


@attrs.frozen
class Kind:
    formula: str
    """Its name in `FORMULAS`."""

    defaults: Mapping[str, float] = attrs.field(factory=dict)
    """The formula's first parameters, which a caller may set."""

    fixed: tuple[float, ...] = ()
    """Its other parameters."""

    def arguments(self, parameters: Mapping[str, Any]) -> tuple[Any, ...]:
        return *{**self.defaults, **parameters}.values(), *self.fixed

    def apply(self, x: np.ndarray, **parameters: float) -> np.ndarray:
        """The reference."""
        return FORMULAS[self.formula].value(x, *self.arguments(parameters))


_RAMP = {"alpha": 1 / 6, "beta": 0.5}

KINDS = {
    "identity": Kind("identity"),
    "linear": Kind("linear", {"alpha": 1.0, "beta": 0.0}),
    "relu": Kind("relu"),
    "leaky_relu": Kind("leaky_relu", {"negative_slope": 0.01}),
    "relu6": Kind("hardtanh", fixed=(0.0, 6.0)),
    "hardtanh": Kind("hardtanh", {"min_val": -1.0, "max_val": 1.0}),
    "clip": Kind("clip", {"min": -math.inf, "max": math.inf}),
    "clip_v2": Kind("hardtanh", {"min": -math.inf, "max": math.inf}),
    "hardsigmoid": Kind("hardsigmoid", _RAMP),
    "hardswish": Kind("hardswish", _RAMP),
    "elu": Kind("elu", {"alpha": 1.0}),
    "sigmoid": Kind("sigmoid"),
    "logistic": Kind("sigmoid"),
    "tanh": Kind("tanh", fixed=(1.0, 1.0)),
    "scaled_tanh": Kind("tanh", {"alpha": 1.0, "beta": 1.0}),
    # torch's threshold of 20 guards against an overflow that cannot happen here.
    "softplus": Kind("softplus", {"beta": 1.0, "threshold": math.inf}),
    "soft_relu": Kind("softplus", {"alpha": 1.0}, (math.inf,)),
    "silu": Kind("swish", fixed=(1.0,)),
    "swish": Kind("swish", {"alpha": 1.0}),
    "mish": Kind("mish"),
    "gelu": Kind("gelu"),
    "gelu_erf": Kind("gelu"),
    "gelu_tanh": Kind("gelu_tanh"),
    "erf": Kind("erf"),
    "abs": Kind("abs"),
    "round": Kind("round"),
    "square": Kind("square"),
    "sqrt": Kind("sqrt"),
    "exp": Kind("exp"),
    "expm1": Kind("expm1"),
    "log": Kind("log"),
    "log1p": Kind("log1p"),
    "pow": Kind("pow", {"exponent": 1.0, "scale": 1.0}),
    "power": Kind("power", {"alpha": 0.0, "beta": 1.0, "gamma": 1.0, "eps": 1e-6}),
}

_FUSED = "relu relu6 leaky_relu elu sigmoid hardsigmoid tanh softplus silu hardswish gelu"

ACTIVATIONS: dict[str, Callable[[np.ndarray], np.ndarray]] = {
    name: KINDS[name].apply for name in _FUSED.split()
}
"""The kinds that other operators fuse, with their default parameters."""


def reference_gradient(
    x: np.ndarray, dy: np.ndarray, kind: str, *, from_result: bool = False, **parameters: float
) -> np.ndarray:
    formula = FORMULAS[KINDS[kind].formula]
    function = formula.from_result if from_result else formula.gradient
    assert function
    return function(x, dy, *KINDS[kind].arguments(parameters))

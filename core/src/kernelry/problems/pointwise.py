"""An element-wise function as an operator of its own, and its gradient."""

import abc
from collections.abc import Mapping
from typing import Annotated, Any, ClassVar, Self

import attrs
import numpy as np

from kernelry.errors import ArgumentError
from kernelry.problems import fields as f
from kernelry.problems import forms
from kernelry.problems.activations import KINDS, reference_gradient
from kernelry.problems.base import Arrays, Problem, normal
from kernelry.problems.formulas import FORMULAS, Formula
from kernelry.problems.operation import Operation
from kernelry.problems.tensor import Tensor, numpy_dtype

_REAL = forms.form_of(float)

# They are never one word of the text: `from_fields` and `fields` make a word of each.
Parameters = Annotated[tuple[tuple[str, float], ...], forms.Form(forms.read_real)]


@attrs.frozen(kw_only=True)
class Pointwise(Operation):
    """What both directions have in common."""

    x: forms.Sizes
    kind: str

    parameters: Parameters = ()
    """Those that differ from the kind's defaults; a dict will do."""

    def checked(self) -> Mapping[str, Any]:
        defaults, given = KINDS[f.one_of("kind", self.kind, KINDS)].defaults, dict(self.parameters)
        for name, value in given.items():
            if name not in defaults:
                known = f"its parameters are {', '.join(defaults)}" if defaults else "it has none"
                raise ArgumentError(f"{name}={value!r} is no parameter of {self.kind}; {known}")
            given[name] = _REAL.check(name, value)
        changed = {n: given[n] for n, usual in defaults.items() if given.get(n, usual) != usual}
        if KINDS[self.kind].formula == "softplus" and not KINDS[self.kind].arguments(changed)[0]:
            raise ArgumentError(f"{next(iter(defaults))}=0 divides by zero; use another value")
        return {"parameters": tuple(changed.items())}

    @property
    def formula(self) -> Formula:
        return FORMULAS[KINDS[self.kind].formula]

    @property
    def arguments(self) -> dict[str, float]:
        """All of the kind's parameters."""
        return {**KINDS[self.kind].defaults, **dict(self.parameters)}

    @classmethod
    def from_fields(cls, fields: Mapping[str, str]) -> Self:
        own = attrs.fields_dict(cls).keys() - {"parameters"}
        words = {n: text for n, text in fields.items() if n in own or n.endswith("_strides")}
        parameters = [(n, _REAL.read(n, text)) for n, text in fields.items() if n not in words]
        return attrs.evolve(super().from_fields(words), parameters=tuple(parameters))

    def fields(self) -> dict[str, str]:
        words = super().fields()
        words.pop("parameters", None)
        first = {name: words[name] for name in ("x", "kind")}
        return first | {name: _REAL.write(value) for name, value in self.parameters} | words

    @abc.abstractmethod
    def _curve(self, x: np.ndarray) -> np.ndarray:
        """The function of x on which the result depends."""

    def _sample_x(self, random: np.random.Generator, spread: float) -> np.ndarray:
        """Inside the domain, and away from overflows, poles and jumps, where rounding decides."""
        x = normal(self.inputs["x"], random, spread).astype(np.float64).clip(-8, 8)
        x = abs(x) + 0.125 if self.formula.positive else x
        if self.parameters:
            with np.errstate(all="ignore"):
                below, above = (self._curve(x * (1 + step)) for step in (-1e-6, 1e-6))
                tame = abs(above - below) < 4e-5 * np.maximum(abs(above), 1)
            x = np.where(tame & (abs(above) < 1000), x, self.formula.positive)
        return np.asarray(x, numpy_dtype(self.dtype))


@attrs.frozen(kw_only=True)
class Activation(Pointwise):
    primitive = "activation"
    in_place: ClassVar = {"y": ("x",)}

    def dense_inputs(self) -> dict[str, Tensor]:
        return {"x": self.tensor(self.x)}

    def dense_outputs(self) -> dict[str, Tensor]:
        return {"y": self.tensor(self.x)}

    def _curve(self, x: np.ndarray) -> np.ndarray:
        return KINDS[self.kind].apply(x, **self.arguments)

    def compute(self, **inputs: np.ndarray) -> dict[str, np.ndarray]:
        return {"y": self._curve(inputs["x"])}

    def sample(self, random: np.random.Generator, spread: float = 1) -> dict[str, np.ndarray]:
        return {"x": self._sample_x(random, spread)}

    def gradients(self) -> list[Problem]:
        return [ActivationBackward(**attrs.asdict(attrs.evolve(self, strides=()), recurse=False))]


@attrs.frozen(kw_only=True)
class ActivationBackward(Pointwise):
    primitive = "activation_backward"
    in_place: ClassVar = {"dx": ("x", "dy")}

    from_result: bool = False
    """Whether the operand x holds the forward pass's result."""

    def checked(self) -> Mapping[str, Any]:
        fields = super().checked()
        if self.from_result and not self.formula.from_result:
            able = [name for name, kind in KINDS.items() if FORMULAS[kind.formula].from_result]
            raise ArgumentError(
                f"from_result=True does not work for {self.kind}; pass the forward pass's input "
                f"instead, or use one of {', '.join(able)}"
            )
        for name, value in fields["parameters"]:
            if self.from_result and self.kind in ("leaky_relu", "elu") and value < 0:
                raise ArgumentError(
                    f"{name}={value} hides the sign of x, which from_result=True needs; pass the "
                    "forward pass's input instead"
                )
        return fields

    @property
    def arguments(self) -> dict[str, float]:
        arguments = super().arguments
        if not self.from_result or KINDS[self.kind].formula != "hardtanh":
            return arguments
        with np.errstate(over="ignore"):  # A clipped result holds its bound as it was rounded.
            bounds = np.array([*arguments.values()], self.sum_dtype).astype(numpy_dtype(self.dtype))
        return dict(zip(arguments, map(float, bounds)))

    def dense_inputs(self) -> dict[str, Tensor]:
        return dict.fromkeys(("x", "dy"), self.tensor(self.x))

    def dense_outputs(self) -> dict[str, Tensor]:
        return {"dx": self.tensor(self.x)}

    def _curve(self, x: np.ndarray) -> np.ndarray:
        return reference_gradient(
            x, np.ones_like(x), self.kind, from_result=False, **self.arguments
        )

    def compute(self, **inputs: np.ndarray) -> dict[str, np.ndarray]:
        x, dy, options = inputs["x"], inputs["dy"], self.arguments
        return {"dx": reference_gradient(x, dy, self.kind, from_result=self.from_result, **options)}

    def sample(self, random: np.random.Generator, spread: float = 1) -> dict[str, np.ndarray]:
        x = self._sample_x(random, spread)
        if self.from_result:
            x = np.asarray(KINDS[self.kind].apply(x.astype(np.float64), **self.arguments), x.dtype)
        return {"x": x, "dy": normal(self.inputs["dy"], random)}

    def yardstick(self, inputs: Arrays) -> dict[str, np.ndarray]:
        """Where a slope changes its sign, terms of about dy's size cancel."""
        return {"dx": np.maximum(super().yardstick(inputs)["dx"], abs(inputs["dy"].astype("f8")))}

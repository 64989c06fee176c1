"""Element-wise functions by name, for every kernel that applies one.

Kinds and parameters are those of `problems.activations.KINDS`. A parameter may be a Python number,
which is compiled in, or a `Value` that is the same in all lanes.
"""

from collections.abc import Mapping

from kernelry.problems.activations import KINDS
from kernelry.simd.formulas import FORMULAS
from kernelry.simd.values import Operand, Value, constant


def _arguments(x: Value, kind: str, parameters: Mapping[str, Operand]) -> list[Value]:
    return [
        argument.to(x.dtype) if isinstance(argument, Value) else constant(argument, x.dtype)
        for argument in KINDS[kind].arguments(parameters)
    ]


def activate(x: Value, kind: str | None, **parameters: Operand) -> Value:
    if not kind:
        return x
    return FORMULAS[KINDS[kind].formula].value(x, *_arguments(x, kind, parameters))


def activation_gradient(
    x: Value, dy: Value, kind: str | None, *, from_result: bool = False, **parameters: Operand
) -> Value:
    """dy times the slope at x; with `from_result`, at the place where the result is x."""
    if not kind:
        return dy
    formula = FORMULAS[KINDS[kind].formula]
    function = formula.from_result if from_result else formula.gradient
    assert function, f"the gradient of {kind} does not follow from its result"
    return function(x, dy, *_arguments(x, kind, parameters))

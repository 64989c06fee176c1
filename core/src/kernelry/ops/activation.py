"""Element-wise functions and their gradients."""

from typing import Any

from kernelry.ops.call import SolverName, call
from kernelry.problems import Activation, ActivationBackward, Tensor
from kernelry.problems import fields as f

_GELUS = {"none": "gelu", "tanh": "gelu_tanh"}


def _function(kind: str, parameters: dict[str, Any]) -> dict[str, Any]:
    """The problem's fields. torch's one parameter that is no number chooses between two kinds."""
    numbers = dict(parameters)
    if isinstance(kind, str) and kind == "gelu":
        kind = _GELUS[f.one_of("approximate", numbers.pop("approximate", "none"), _GELUS)]
    return {"kind": kind, "parameters": numbers}


def _pose(device: str, kind: str, parameters: dict[str, Any], x: Tensor) -> Activation:
    return Activation.on(x, device, x=x.shape, **_function(kind, parameters))


def _pose_backward(
    device: str, kind: str, from_result: bool, parameters: dict[str, Any], x: Tensor, dy: Tensor
) -> ActivationBackward:
    function = _function(kind, parameters)
    return ActivationBackward.on(x, device, x=x.shape, from_result=from_result, **function)


def activation(
    x: Any, kind: str, *, solver: SolverName = None, out: Any = None, **parameters: Any
) -> Any:
    """A function of each element. `out` may be x. These are the kinds and their parameters:

    As in torch
        relu, relu6, leaky_relu(negative_slope=0.01), elu(alpha=1), sigmoid, tanh, silu, mish,
        gelu(approximate="none"), softplus(beta=1, threshold=inf), hardtanh(min_val=-1, max_val=1),
        clip(min=-inf, max=inf), abs, round, square, sqrt, exp, expm1, log, log1p, erf, identity
    With more parameters than in torch
        hardsigmoid(alpha=1/6, beta=0.5): alpha x + beta, clipped to 0 and 1
        hardswish(alpha=1/6, beta=0.5): x times that
        pow(exponent=1, scale=1): scale x^exponent
    As in oneDNN
        linear(alpha=1, beta=0): alpha x + beta
        swish(alpha=1): x sigmoid(alpha x)
        soft_relu(alpha=1), clip_v2(min=-inf, max=inf), logistic, gelu_erf and gelu_tanh, which are
        softplus, hardtanh, sigmoid and the two forms of gelu
    As in MIOpen
        scaled_tanh(alpha=1, beta=1): beta tanh(alpha x)
        power(alpha=0, beta=1, gamma=1, eps=1e-6): v^gamma for v = alpha + beta x; 0 if v <= eps
    """
    return call(_pose, {"x": x}, (kind, parameters), solver, out)


def activation_backward(
    x: Any,
    dy: Any,
    kind: str,
    *,
    from_result: bool = False,
    solver: SolverName = None,
    out: Any = None,
    **parameters: Any,
) -> Any:
    """The gradient for the x of `activation`, from that for its result. `out` may be x or dy.

    With `from_result`, x is the forward pass's result, which may have replaced its input. That
    works for the relus, elu, hardtanh, sigmoid, tanh, exp, sqrt and their kin.

    At a kink the slope is that on the left for the relus, elu and clip, and 0 for abs, hardtanh
    and hardsigmoid.
    """
    return call(_pose_backward, {"x": x, "dy": dy}, (kind, from_result, parameters), solver, out)

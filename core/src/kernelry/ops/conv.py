"""Forward convolution, as a function and as a prepared layer."""

import copy
import weakref
from typing import Any

from kernelry.errors import ArgumentError, ArgumentTypeError
from kernelry.ops.arrays import adopt, copy_of
from kernelry.ops.call import Call
from kernelry.problems import ConvProblem, Tensor
from kernelry.problems.conv import check_layer
from kernelry.runtime.device import Device
from kernelry.runtime.memo import Memo, fingerprint
from kernelry.tuning.choose import named_solvers

_calls = Memo()


def conv(
    x: Any,
    w: Any,
    bias: Any = None,
    *,
    stride: Any = 1,
    padding: Any = 0,
    dilation: Any = 1,
    groups: int = 1,
    activation: str | None = None,
    solver: str | int | None = None,
    out: Any = None,
) -> Any:
    """Convolve x, (N, C, spatial...), with w, (K, C / groups, window...), as torch does.

    `stride` and `dilation` are an int or one per axis; `padding` may also be (before, after) per
    axis, "same" or "valid". `solver` is a solver's name or id, or a family's name. The result has
    the layout, type and kind of x. The weights are read anew on each call: `Conv` packs them once.
    """
    device, data = adopt("x", x)
    arrays: tuple[Any, ...] = data, adopt("w", w, device)[1]
    if bias is not None:
        arrays += (adopt("bias", bias, device)[1],)
    options = fingerprint(stride, padding, dilation, groups, activation, solver)
    key = device, options, *map(device.signature, arrays)
    call = _calls.get(key)
    if call is None:
        tensors = dict(zip(("x", "w", "bias"), map(device.describe, arrays)))
        problem = _problem(
            device,
            **tensors,
            stride=stride,
            padding=padding,
            dilation=dilation,
            groups=groups,
            activation=activation,
        )
        call = Call(problem, tensors, solver)
        _calls.remember(key, call)
    return call.run(arrays, x, out)


class Conv:
    """A convolution whose weights are copied and packed once. Call it with x of any size.

    The arguments are those of `conv`. One layer can serve several threads.
    """

    def __init__(
        self,
        w: Any,
        bias: Any = None,
        *,
        stride: Any = 1,
        padding: Any = 0,
        dilation: Any = 1,
        groups: int = 1,
        activation: str | None = None,
        solver: str | int | None = None,
    ) -> None:
        self._device, weights = copy_of("w", w)
        self._constants = {"w": weights}
        if bias is not None:
            self._constants["bias"] = copy_of("bias", bias, self._device)[1]
        self._tensors = {name: self._device.describe(a) for name, a in self._constants.items()}
        options = {
            "stride": stride,
            "padding": padding,
            "dilation": dilation,
            "groups": groups,
            "activation": activation,
        }
        check_layer(self._tensors["w"].shape, dtype=self._tensors["w"].dtype, **options)
        _check_bias(self._tensors["w"], self._tensors.get("bias"))
        named_solvers(solver)
        self._options, self._solver = copy.deepcopy(options), solver
        self._calls = Memo()
        self._packings: weakref.WeakValueDictionary[Any, Any] = weakref.WeakValueDictionary()

    def __call__(self, x: Any, out: Any = None) -> Any:
        device, data = adopt("x", x, self._device)
        key = device.signature(data)
        call = self._calls.get(key)
        if call is None:
            tensor = device.describe(data)
            problem = _problem(device, tensor, **self._tensors, **self._options)
            call = Call(problem, {"x": tensor}, self._solver, self._constants, self._packings)
            self._calls.remember(key, call)
        return call.run((data,), x, out)

    def __reduce__(self) -> tuple[Any, ...]:
        """A copy or a pickle plans for itself: plans hold addresses."""
        return _rebuild, (self._constants, self._options | {"solver": self._solver})


def _rebuild(constants: dict[str, Any], options: dict[str, Any]) -> Conv:
    return Conv(**constants, **options)


def _check_bias(w: Tensor, bias: Tensor | None) -> None:
    if bias and bias.dtype != w.dtype:
        raise ArgumentTypeError(f"bias is {bias.dtype} and w is {w.dtype}; convert one of them")
    if bias and bias.shape != w.shape[:1]:
        raise ArgumentError(
            f"bias has shape {bias.shape}; it needs one value for each filter of w: {w.shape[:1]}"
        )


def _problem(
    device: Device, x: Tensor, w: Tensor, bias: Tensor | None = None, **options: Any
) -> ConvProblem:
    problem = ConvProblem.of(
        x.shape,
        w.shape,
        bias=bias is not None,
        dtype=x.dtype,
        channels_last=x.channels_last,
        w_channels_last=w.channels_last,
        device=device.name,
        **options,
    )
    if w.dtype != x.dtype:
        raise ArgumentTypeError(f"x is {x.dtype} and w is {w.dtype}; convert one of them")
    _check_bias(w, bias)
    return problem

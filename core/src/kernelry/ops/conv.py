"""Forward convolution, as a function and as a prepared layer."""

import copy
import weakref
from typing import Any

from kernelry.errors import ArgumentTypeError
from kernelry.ops.arrays import adopt, copy_of
from kernelry.ops.call import SolverName, call, check_inputs, key_of
from kernelry.ops.plan import Plan
from kernelry.ops.quantization import Quantization
from kernelry.problems import ConvProblem, Integers, Tensor
from kernelry.problems.conv_rules import check_layer
from kernelry.problems.dtypes import BYTES
from kernelry.runtime.memo import Memo
from kernelry.runtime.natives import natives
from kernelry.tuning.choose import check_solver_name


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
    residual: Any = None,
    quantization: Quantization | None = None,
    solver: SolverName = None,
    out: Any = None,
) -> Any:
    """Convolve x, (N, C, spatial...), with w, (K, C / groups, window...), as torch does.

    `stride` and `dilation` are an int or one per axis; `padding` may also be (before, after) per
    axis, "same" or "valid". The `residual` is added before the activation. `solver` is a solver's
    name or id, or a family's name. The result has the layout, type and kind of x; of 8-bit
    integers, it is int32 unless `quantization` scales it. The weights are read anew on each call:
    `Conv` packs them once.
    """
    arrays, y_dtype = {"x": x, "w": w}, "int32"
    if bias is not None:
        arrays["bias"] = bias
    if residual is not None:
        arrays["residual"] = residual
    if quantization is not None:
        y_dtype, operands = _quantized(quantization, x, w)
        arrays |= operands
    options = stride, padding, dilation, groups, activation, y_dtype
    return call(_pose, arrays, options, solver, out)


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
        quantization: Quantization | None = None,
        solver: SolverName = None,
    ) -> None:
        self._device, weights = copy_of("w", w)
        self._constants = {"w": weights}
        found = self._device.describe(weights)
        options = {
            "stride": stride,
            "padding": padding,
            "dilation": dilation,
            "groups": groups,
            "activation": activation,
        }
        check_layer(found.shape, dtype=found.dtype, **options)
        if bias is not None:
            self._constants["bias"] = copy_of("bias", bias, self._device)[1]
            wanted = Tensor.dense(found.shape[:1], "int32" if found.dtype in BYTES else found.dtype)
            check_inputs({"bias": self._device.describe(self._constants["bias"])}, [wanted])
        if found.dtype in BYTES:
            Integers(found.dtype).check(activation, residual=False)
        elif quantization is not None:
            raise ArgumentTypeError(f"quantization is for int8 and uint8, but w is {found.dtype}")
        _check_quantization(quantization)
        check_solver_name(solver)
        self._options, self._solver = copy.deepcopy(options), solver
        self._quantization = copy.deepcopy(quantization)
        self._calls = Memo()
        self._packings: weakref.WeakValueDictionary[Any, Any] = weakref.WeakValueDictionary()

    def __call__(self, x: Any, out: Any = None, *, residual: Any = None) -> Any:
        given = {"x": x} if residual is None else {"x": x, "residual": residual}
        if planned := self._calls.get(natives.key(given, out)):
            return planned.run(given, out)
        device = self._device
        adopted = {name: adopt(name, array, device)[1] for name, array in given.items()}
        target = None if out is None else adopt("out", out, device)[1]
        planned = self._calls.get(key := key_of(device, adopted, target))
        if planned is None:
            planned = self._plan(adopted, target)
            self._calls.remember(key, planned)
        return planned.run_for(given, out, adopted, target)

    def _plan(self, arrays: dict[str, Any], out: Any) -> Plan:
        device, constants, y_dtype = self._device, self._constants, "int32"
        if self._quantization is not None:
            y_dtype, operands = _quantized(self._quantization, arrays["x"], constants["w"])
            constants = constants | operands
        tensors = {name: device.describe(array) for name, array in (arrays | constants).items()}
        problem = _pose(device.name, **self._options, y_dtype=y_dtype, **tensors)
        check_inputs(tensors, [problem.inputs[name] for name in tensors])
        inputs = {name: tensors[name] for name in arrays}
        target = None if out is None else device.describe(out)
        return Plan(problem, inputs, self._solver, target, constants, self._packings)

    def __reduce__(self) -> tuple[Any, ...]:
        """A copy or a pickle plans for itself: plans hold addresses."""
        others = {"quantization": self._quantization, "solver": self._solver}
        return _rebuild, (self._constants, self._options | others)


def _rebuild(constants: dict[str, Any], options: dict[str, Any]) -> Conv:
    return Conv(**constants, **options)


def _check_quantization(quantization: Any) -> None:
    if not isinstance(quantization, Quantization | None):
        raise ArgumentTypeError(f"quantization={quantization!r} must be a kr.Quantization")


def _quantized(quantization: Quantization, x: Any, w: Any) -> tuple[str, dict[str, Any]]:
    """The result's type, and the further operands on the device of x."""
    _check_quantization(quantization)
    device, data = adopt("x", x)
    tensors = device.describe(data), device.describe(adopt("w", w, device)[1])
    operands = {
        name: device.upload(values, Tensor.dense(values.shape, values.dtype.name))
        for name, values in quantization.operands(*tensors).items()
    }
    return quantization.y_dtype(tensors[0]), operands


def _pose(
    device: str,
    stride: Any,
    padding: Any,
    dilation: Any,
    groups: Any,
    activation: Any,
    y_dtype: str,
    *,
    x: Tensor,
    w: Tensor,
    **others: Tensor,
) -> ConvProblem:
    integers = Integers(w.dtype, y_dtype, "x_zero" in others, "w_zero" in others)
    return ConvProblem.of(
        x.shape,
        w.shape,
        stride=stride,
        padding=padding,
        dilation=dilation,
        groups=groups,
        bias="bias" in others,
        activation=activation,
        residual="residual" in others,
        dtype=x.dtype,
        integers=integers if x.dtype in BYTES else None,
        channels_last=x.channels_last,
        w_channels_last=w.channels_last,
        device=device,
    )

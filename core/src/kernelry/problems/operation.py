"""The base of problems whose arrays may have any strides, and whose text is their fields."""

import abc
import functools
from collections.abc import Mapping
from typing import Annotated, Any, ClassVar, Self

import attrs
import numpy as np

from kernelry.errors import ArgumentError
from kernelry.problems import dtypes, forms
from kernelry.problems import fields as f
from kernelry.problems.base import Arrays, Problem, normal
from kernelry.problems.forms import Form
from kernelry.problems.tensor import Shape, Tensor, channels_last_order

_STRIDES = "_strides"
_COMMON = "dtype", "device", "layout"


def read_order(name: str, text: str) -> Shape | str:
    return forms.read_numbers(name, text) if text[:1].isdigit() or text[:1] in "([" else text


def write_order(order: Shape) -> str:
    if 3 <= len(order) <= 5 and order == channels_last_order(len(order)):
        return f.format_layout(True, len(order) - 2)
    return forms.write_numbers(order)


def checked_order(name: str, layout: Any, rank: int) -> Shape:
    """From a layout's name, or the axes from the outermost to the innermost. Row-major is ()."""
    if isinstance(layout, str):
        layout = channels_last_order(rank) if f.parse_layout(name, layout) else ()
    order = forms.whole_shape(name, layout)
    if order and sorted(order) != list(range(rank)):
        raise ArgumentError(f"{name}={layout!r} must name each of the {rank} axes once")
    return () if order == tuple(range(rank)) else order


Order = Annotated[Shape, Form(read_order, write_order)]


@attrs.frozen(kw_only=True)
class Operation(Problem):
    """A subclass declares its fields with the annotations of `forms`, and checks them when built.

    Its arrays are dense in `layout`, except those in `strides`; those make the extra "strides".
    """

    keeps_subnormals: ClassVar[bool] = True

    served: ClassVar[tuple[str, ...]] = dtypes.FLOATS
    """The values that `dtype` may have."""

    always_dense: ClassVar[tuple[str, ...]] = ()
    """Small operands, which a call copies if they are not dense."""

    dtype: str = "float32"
    device: str = "cpu"

    layout: Order = ()
    """The axes from the outermost to the innermost, or () for row-major. It may be given by name,
    as "NHWC". Arrays with another number of axes are row-major."""

    strides: tuple[tuple[str, Shape], ...] = ()
    """By the operand's name. In the text they are `x_strides=64x2`."""

    @classmethod
    def on(cls, main: Tensor, device: str, **fields: Any) -> Self:
        """The problem with the type and the layout of its main array."""
        taken: dict[str, Any] = {"dtype": main.dtype, "layout": main.order, "device": device}
        return cls(**taken | fields)

    @property
    def rank(self) -> int:
        """The number of axes that `layout` puts in order. By default, those of the field x."""
        return len(self.x)  # type: ignore[attr-defined]

    def checked(self) -> Mapping[str, Any]:
        """Raise for what does not fit. Return the fields that can be given in several ways, each
        in its one way, such as an axis counted from the front."""
        return {}

    @abc.abstractmethod
    def dense_inputs(self) -> dict[str, Tensor]:
        """Each as `self.tensor(shape)`."""

    @abc.abstractmethod
    def dense_outputs(self) -> dict[str, Tensor]: ...

    @abc.abstractmethod
    def compute(self, **inputs: np.ndarray) -> dict[str, np.ndarray]:
        """The reference, from inputs in float64 or int64."""

    def __attrs_post_init__(self) -> None:
        self._set({n: form.check(n, getattr(self, n)) for n, form in self._forms().items()})
        dtypes.check_served(self.primitive, self.dtype, self.served)
        self._set(self.checked())
        self._set({"layout": checked_order("layout", self.layout, self.rank)})
        dense, odd = self.dense_inputs() | self.dense_outputs(), {}
        for name, tensor in dense.items():
            f.check_size(name, tensor.shape)
        for name, strides in dict(self.strides).items():
            f.one_of(
                "field",
                name + _STRIDES,
                [n + _STRIDES for n in dense if n not in self.always_dense],
            )
            tensor = dense[name].with_strides(name + _STRIDES, strides)
            if name in self.dense_outputs() and tensor.overlaps_itself:
                raise ArgumentError(f"{name}{_STRIDES}={strides} puts several results in one place")
            if tensor.size and not tensor.matches(dense[name]):
                odd[name] = tensor.strides
        self._set({"strides": tuple(sorted(odd.items()))})

    def _set(self, fields: Mapping[str, Any]) -> None:
        for name, value in fields.items():
            object.__setattr__(self, name, value)

    def tensor(self, shape: Shape, dtype: str | None = None) -> Tensor:
        order = self.layout if len(self.layout) == len(shape) else ()
        return Tensor.ordered(shape, dtype or self.dtype, order)

    def _strided(self, tensors: dict[str, Tensor]) -> dict[str, Tensor]:
        odd = dict(self.strides)
        return {n: attrs.evolve(t, strides=odd[n]) if n in odd else t for n, t in tensors.items()}

    @functools.cached_property
    def inputs(self) -> dict[str, Tensor]:
        return self._strided(self.dense_inputs())

    @functools.cached_property
    def outputs(self) -> dict[str, Tensor]:
        return self._strided(self.dense_outputs())

    def laid_out(self, tensors: Mapping[str, Tensor]) -> Self:
        strides = {
            name: tensor.strides
            for name, tensor in tensors.items()
            if tensor.addressable
            and name not in self.always_dense
            and not (name in self.outputs and tensor.overlaps_itself)
        }
        return attrs.evolve(self, strides=tuple((dict(self.strides) | strides).items()))

    @property
    def channels_last(self) -> bool:
        return self.rank > 2 and self.layout == channels_last_order(self.rank)

    @property
    def sum_dtype(self) -> str:
        """The type in which kernels compute."""
        return "float64" if self.dtype == "float64" else "float32"

    @property
    def extras(self) -> set[str]:
        return {"strides"} if self.strides else set()

    @property
    def flops(self) -> int:
        return max(tensor.size for tensor in self.operands.values())

    def sample(self, random: np.random.Generator, spread: float = 1) -> dict[str, np.ndarray]:
        """By default, normal values of that spread for every input."""
        return {n: normal(t, random, spread) for n, t in self.inputs.items()}

    def reference(self, inputs: Arrays) -> dict[str, np.ndarray]:
        wide = {n: a.astype("i8" if a.dtype.kind in "iu" else "f8") for n, a in inputs.items()}
        with np.errstate(all="ignore"):
            return {n: np.asarray(a, np.float64) for n, a in self.compute(**wide).items()}

    def yardstick(self, inputs: Arrays) -> dict[str, np.ndarray]:
        """By default each output's own magnitude, or 1. Where terms cancel, say theirs instead."""
        return {name: np.maximum(abs(a), 1) for name, a in self.reference(inputs).items()}

    def tolerance(self, exact: bool) -> float:
        return dtypes.tolerance(self.dtype, exact)

    @classmethod
    @functools.cache
    def _forms(cls) -> dict[str, Form]:
        """In the order of the text: the required ones come first, and the common ones last."""
        fields = sorted(
            attrs.fields(cls), key=lambda a: (a.default is not attrs.NOTHING, a.name in _COMMON)
        )
        return {a.name: forms.form_of(a.type) for a in fields if a.name != "strides"}

    @classmethod
    def from_fields(cls, fields: Mapping[str, str]) -> Self:
        known, values, strides = cls._forms(), {}, {}
        for name, text in fields.items():
            if name.endswith(_STRIDES):
                strides[name.removesuffix(_STRIDES)] = forms.read_numbers(name, text)
            else:
                values[name] = known[f.one_of("field", name, known)].read(name, text)
        needed = [a.name for a in attrs.fields(cls) if a.default is attrs.NOTHING]
        if missing := [name for name in needed if name not in values]:
            raise ArgumentError(
                f"{cls.primitive} needs {' and '.join(missing)}; its fields are {', '.join(known)}"
            )
        return cls(**values, strides=tuple(strides.items()))

    def fields(self) -> dict[str, str]:
        declared, words = attrs.fields_dict(type(self)), {}
        for name, form in self._forms().items():
            value, default = getattr(self, name), declared[name].default
            if value != default and (text := form.write(value)) != str(default):
                words[name] = text
        return words | {n + _STRIDES: forms.write_numbers(strides) for n, strides in self.strides}

    @property
    def forward_shapes(self) -> tuple[Shape, Shape | None, Shape]:
        """Those of the forward pass's input, of its weights, window or scale, and of its output."""
        x, y = (next(iter(tensors.values())).shape for tensors in (self.inputs, self.outputs))
        return x, None, y

    def summary(self) -> dict[str, Any]:
        shapes = (None if shape is None else list(shape) for shape in self.forward_shapes)
        words = {name: text for name, text in self.fields().items() if name != "x"}
        return {
            "direction": "backward" if self.primitive.endswith("_backward") else "forward",
            **dict(zip(("input", "weight", "output"), shapes)),
            "dtype": self.dtype,
            "device": self.device,
        } | words

"""What every primitive's problem class provides."""

import abc
import math
from collections.abc import Mapping
from typing import Any, ClassVar, Self

import numpy as np

from kernelry.problems.tensor import Tensor, numpy_dtype

Arrays = Mapping[str, np.ndarray]


class Problem(abc.ABC):
    """An operation on arrays of known shapes. Subclasses are frozen, hashable attrs classes."""

    primitive: ClassVar[str]
    """The first word of the problem's text, and what a solver names as its job."""

    constants: ClassVar[tuple[str, ...]] = ()
    """The inputs that a prepared layer holds, so that they can be packed once."""

    device: str
    """A kind of device, perhaps with an index: "cpu", "cuda", "cuda:1"."""

    @property
    @abc.abstractmethod
    def inputs(self) -> dict[str, Tensor]: ...

    @property
    @abc.abstractmethod
    def outputs(self) -> dict[str, Tensor]: ...

    @property
    def operands(self) -> dict[str, Tensor]:
        return self.inputs | self.outputs

    @property
    @abc.abstractmethod
    def flops(self) -> int:
        """The arithmetic in the operation's definition."""

    @property
    def terms(self) -> float:
        """How many are summed for each result."""
        return max(self.flops / 2 / sum(tensor.size for tensor in self.outputs.values()), 1)

    @property
    def is_empty(self) -> bool:
        return not all(tensor.size for tensor in self.operands.values())

    @property
    def extras(self) -> set[str]:
        """Its features that a solver could overlook. Only one that names them is asked."""
        return set()

    @property
    def partial_bytes(self) -> int:
        """The room for partial sums that a solution may take beyond the usual workspace."""
        return 0

    def gradients(self) -> list["Problem"]:
        """What a backward pass through this problem solves."""
        return []

    def sample(self, random: np.random.Generator, spread: float = 1) -> dict[str, np.ndarray]:
        """Random inputs whose sums have that spread: the constants are scaled, or else the last."""
        values, scaled = {}, self.constants or list(self.inputs)[-1:]
        for name, tensor in self.inputs.items():
            wide = tensor.itemsize > 4  # Values that fit float32 would hide a lack of precision.
            array = random.standard_normal(tensor.shape, np.float64 if wide else np.float32)
            if name in scaled and array.ndim > 1:
                array *= spread / math.sqrt(self.terms)
            values[name] = array.astype(numpy_dtype(tensor.dtype), copy=False)
        return values

    @abc.abstractmethod
    def reference(self, inputs: Arrays) -> dict[str, np.ndarray]:
        """The outputs in float64, computed by NumPy and by no solver."""

    def yardstick(self, inputs: Arrays) -> dict[str, np.ndarray]:
        """For each output value, the magnitude that its rounding error is measured against."""
        return self.reference({name: np.abs(array) for name, array in inputs.items()})

    @abc.abstractmethod
    def tolerance(self, exact: bool) -> float:
        """The promised error, as a share of the largest output, for an exact or another solver."""

    @classmethod
    @abc.abstractmethod
    def from_fields(cls, fields: Mapping[str, str]) -> Self:
        """The problem that the `name=value` words of its text describe."""

    @abc.abstractmethod
    def fields(self) -> dict[str, str]:
        """The inverse of `from_fields`, without the values that are defaults."""

    @abc.abstractmethod
    def summary(self) -> dict[str, Any]:
        """The decoded problem as JSON data, for `explain`."""

    @property
    def key(self) -> str:
        """The text under which tuning records are filed."""
        return str(self)

    def __str__(self) -> str:
        return " ".join([self.primitive, *(f"{k}={v}" for k, v in self.fields().items())])

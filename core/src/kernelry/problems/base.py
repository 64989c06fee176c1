"""What every primitive's problem class provides."""

import abc
from collections.abc import Mapping
from typing import Any, ClassVar, Self

import numpy as np

from kernelry.problems.tensor import Tensor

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

    @abc.abstractmethod
    def reference(self, inputs: Arrays) -> dict[str, np.ndarray]:
        """The outputs in float64, computed by NumPy and by no solver."""

    @abc.abstractmethod
    def yardstick(self, inputs: Arrays) -> dict[str, np.ndarray]:
        """For each output value, the magnitude that its rounding error is measured against."""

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

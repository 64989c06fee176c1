"""What every primitive's problem class provides."""

import abc
import math
from collections.abc import Mapping
from typing import Any, ClassVar, Self

import numpy as np

from kernelry.problems.tensor import Tensor, numpy_dtype

Arrays = Mapping[str, np.ndarray]


def normal(tensor: Tensor, random: np.random.Generator, spread: float = 1) -> np.ndarray:
    wide = tensor.itemsize > 4  # Values that fit float32 would hide a lack of precision.
    array = random.standard_normal(tensor.shape, np.float64 if wide else np.float32)
    array *= spread
    return array.astype(numpy_dtype(tensor.dtype), copy=False)


class Problem(abc.ABC):
    """An operation on arrays of known shapes. Subclasses are frozen, hashable attrs classes."""

    primitive: ClassVar[str]
    """The first word of the problem's text, and what a solver names as its job."""

    constants: ClassVar[tuple[str, ...]] = ()
    """The inputs that a prepared layer holds, so that they can be packed once."""

    in_place: ClassVar[Mapping[str, tuple[str, ...]]] = {}
    """For an output, the inputs whose memory it may take. Every solver must bear that."""

    updates: ClassVar[Mapping[str, str]] = {}
    """The outputs that a call does not return, and the input that it writes each to."""

    keeps_subnormals: ClassVar[bool] = False
    """Otherwise they count as zero, as suits sums of products, which they would slow down."""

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

    def fill_empty(self, **arrays: Any) -> None:
        """Write the outputs of an empty problem, which no solver sees. Sums of nothing are 0."""
        for name in self.outputs:
            arrays[name][...] = 0

    def laid_out(self, tensors: Mapping[str, Tensor]) -> Self:
        """The problem that takes these operands as they are, as far as it can."""
        return self

    def replaceable(self) -> list[tuple[str, str]]:
        """The pairs of `in_place`, as output and input, whose elements lie alike."""
        pairs = [(output, name) for output, names in self.in_place.items() for name in names]
        found = self.operands
        return [(o, i) for o, i in pairs if {o, i} <= set(found) and found[o].matches(found[i])]

    @property
    def extras(self) -> set[str]:
        """Its features that a solver could overlook. Only one that names them is asked."""
        return set()

    @property
    def partial_bytes(self) -> int:
        """The room for partial sums that a solution may take beyond the usual workspace."""
        return 0

    def with_batch(self, batch: int) -> "Problem":
        """The same for another batch size: by default the first size of dy, or else of x."""
        fields = self.fields()
        if (images := "dy" if "dy" in fields else "x") not in fields:
            return self
        sizes = fields[images].split("x")[1:]
        return self.from_fields(fields | {images: "x".join([str(batch), *sizes])})

    def gradients(self) -> list["Problem"]:
        """What a backward pass through this problem solves."""
        return []

    def sample(self, random: np.random.Generator, spread: float = 1) -> dict[str, np.ndarray]:
        """Random inputs whose sums have that spread: the constants are scaled, or else the last."""
        scaled, share = self.constants or list(self.inputs)[-1:], spread / math.sqrt(self.terms)
        return {
            name: normal(tensor, random, share if name in scaled and len(tensor.shape) > 1 else 1)
            for name, tensor in self.inputs.items()
        }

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
        """The text under which tuning records are filed. It has no device's index."""
        fields = self.fields()
        kind = {"device": self.device.partition(":")[0]} if "device" in fields else {}
        return self._text(fields | kind)

    def __str__(self) -> str:
        return self._text(self.fields())

    def _text(self, fields: Mapping[str, str]) -> str:
        return " ".join([self.primitive, *(f"{name}={text}" for name, text in fields.items())])

"""What the core needs of a device. A vendor's pack implements this for its hardware."""

import abc
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np

from kernelry.errors import ArgumentError
from kernelry.problems import Tensor
from kernelry.solvers.solution import Solution, Step

Program = Callable[[tuple[Any, ...]], object]
"""Linked steps. It takes one array for each name that it was linked with, and is thread-safe."""


class Device(abc.ABC):
    """Each device has its own kind of array: NumPy's on the CPU. The core never looks into one."""

    kind: str
    """What solvers call it: "cpu"."""

    name: str
    """What problems call it: the kind, with an index if there can be several."""

    identity: str
    """Devices of one identity run equally fast, and share their tuning records."""

    memory: int
    """The bytes that it has in all."""

    @property
    def threads(self) -> int:
        """The host threads that share a solution's work."""
        return 1

    @abc.abstractmethod
    def adopt(self, array: Any) -> Any:
        """A DLPack array on this device as one of its own kind, without a copy."""

    @abc.abstractmethod
    def restore(self, array: Any, like: Any) -> Any:
        """The inverse: one of its own arrays as the kind that `like` is."""

    @abc.abstractmethod
    def signature(self, array: Any) -> tuple[Any, ...]:
        """Something quick and hashable that is equal only for arrays that `describe` alike."""

    @abc.abstractmethod
    def describe(self, array: Any) -> Tensor:
        """Its shape, type and strides."""

    @abc.abstractmethod
    def allocator(self, tensor: Tensor) -> Callable[[], Any]:
        """A quick function that returns a new, uninitialised array each time."""

    @abc.abstractmethod
    def copy(self, target: Any, source: Any) -> None:
        """Copy between arrays of one shape and any strides."""

    @abc.abstractmethod
    def overlap(self, first: Any, second: Any) -> bool:
        """Whether two arrays may share memory."""

    @abc.abstractmethod
    def upload(self, values: np.ndarray, tensor: Tensor) -> Any:
        """A new array of that description with these values."""

    @abc.abstractmethod
    def download(self, array: Any) -> np.ndarray:
        """An array's values on the host, once all work on it is done."""

    @abc.abstractmethod
    def link(self, steps: Sequence[Step], names: Sequence[str], threads: int) -> Program:
        """Make steps runnable. The named buffers come from the caller, the rest is workspace."""

    @abc.abstractmethod
    def time(self, run: Callable[[], object], repeats: int) -> float:
        """The seconds that the device needs for one of so many runs in a row."""

    def precompile(self, solutions: Iterable[Solution]) -> None:  # noqa: B027
        """Build many solutions' kernels at once, if that is quicker than one by one."""

    def share_elements(self, first: Any, second: Any) -> bool:
        """Like `overlap`, but exact where the device can tell."""
        return self.overlap(first, second)

    def is_free(self, array: Any, others: tuple[Any, ...], replaceable: tuple[bool, ...]) -> bool:
        """Whether a program may write to it while it reads the others.

        It may be one of those that are `replaceable`, but may not overlap any otherwise.
        """
        return self.is_writable(array) and not any(
            self.overlap(array, other) and not (allowed and array is other)
            for other, allowed in zip(others, replaceable)
        )

    def is_writable(self, array: Any) -> bool:
        return True

    def empty(self, tensor: Tensor) -> Any:
        return self.allocator(tensor)()

    def check_room(self, what: str, nbytes: int) -> None:
        """Refuse an impossible size before anything tries to allocate it."""
        if nbytes > self.memory:
            raise ArgumentError(
                f"{what} needs {nbytes / 2**30:,.1f} GiB, but {self.name} has "
                f"{self.memory / 2**30:,.1f} GiB; check the shapes, or split the batch"
            )

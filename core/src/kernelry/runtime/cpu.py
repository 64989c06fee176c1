"""The CPU as a device. Its arrays are NumPy's."""

import functools
import operator
import os
import sys
import time
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from llvmlite.binding import get_host_cpu_name

from kernelry.errors import ArgumentTypeError
from kernelry.problems import Tensor
from kernelry.problems.tensor import numpy_dtype
from kernelry.runtime import pool
from kernelry.runtime.device import Device, Program
from kernelry.runtime.machine_code import Build
from kernelry.runtime.natives import ALLOCATE, natives
from kernelry.runtime.program import CpuProgram
from kernelry.runtime.recycling import WORTH_RECYCLING, recycled_bytes
from kernelry.runtime.target import Target, current_target
from kernelry.runtime.threads import get_num_threads
from kernelry.runtime.workspace import ALIGNMENT
from kernelry.solvers import NativeStep, Solution
from kernelry.solvers.solution import Step

_WORTH_ALIGNING = 1 << 12  # bytes; for less, finding the boundary takes longer than it saves


def _cache_bytes(level: int, default: int) -> int:
    for index in Path("/sys/devices/system/cpu/cpu0/cache").glob("index*"):
        try:
            facts = [(index / name).read_text().strip() for name in ("level", "type", "size")]
        except OSError:
            continue
        if facts[0] == str(level) and facts[1] != "Instruction" and facts[2].endswith("K"):
            return int(facts[2][:-1]) * 1024 or default
    return default


class Cpu(Device):
    kind = name = "cpu"

    def __init__(self) -> None:
        self.target: Target = current_target()
        self.l1_bytes = _cache_bytes(1, 32 << 10)
        self.l2_bytes = _cache_bytes(2, 512 << 10)
        self.memory = os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")
        level = "" if self.target.cpu == get_host_cpu_name() else f" as {self.target.cpu}"
        self.identity = (
            f"cpu {get_host_cpu_name()}{level}, {8 * self.target.vector_bytes}-bit vectors, "
            f"{self.l2_bytes >> 10} KiB L2"
        )

    @property
    def threads(self) -> int:
        return get_num_threads()

    def adopt(self, array: Any) -> np.ndarray:
        torch = sys.modules.get("torch")
        try:
            # Not DLPack for torch: that is five times slower, and NumPy's has no bfloat16.
            if torch and isinstance(array, torch.Tensor):
                if array.dtype is torch.bfloat16:
                    return array.view(torch.int16).numpy().view(numpy_dtype("bfloat16"))
                return array.numpy()
            if type(array).__name__ == "MaskedArray":
                raise TypeError("it would lose its mask; pass array.filled(0)")
            return np.asarray(array) if isinstance(array, np.ndarray) else np.from_dlpack(array)
        except (BufferError, RuntimeError, TypeError) as error:
            message = f"this {type(array).__name__} cannot be read: {error}"
            raise ArgumentTypeError(message) from error

    def restore(self, array: np.ndarray, like: Any) -> Any:
        torch = sys.modules.get("torch")
        if torch is None or not isinstance(like, torch.Tensor):
            return array
        if array.dtype.kind == "V":
            return torch.from_numpy(array.view(np.int16)).view(torch.bfloat16)
        return torch.from_numpy(array)

    signature = staticmethod(operator.attrgetter("shape", "strides", "dtype"))  # type: ignore[assignment]

    def describe(self, array: np.ndarray) -> Tensor:
        size = array.itemsize or 1
        in_place = array.dtype.isnative and not any(stride % size for stride in array.strides)
        strides = tuple(stride // size for stride in array.strides)
        return Tensor(array.shape, array.dtype.name, strides, addressable=in_place)

    def allocator(self, tensor: Tensor) -> Callable[[], np.ndarray]:
        shape, dtype, strides = tensor.shape, numpy_dtype(tensor.dtype), tensor.byte_strides
        size, first = tensor.span_bytes, -tensor.span.start * tensor.itemsize
        if size >= WORTH_RECYCLING:
            return lambda: np.ndarray(shape, dtype, recycled_bytes(size), first, strides)
        packed = tensor.span == range(tensor.size) and not tensor.overlaps_itself
        length = 0 if packed and size < _WORTH_ALIGNING else (size + ALIGNMENT) // tensor.itemsize
        form = np.array([length, first, len(shape), *shape, *strides], np.int64)
        return functools.partial(natives.allocate, dtype, form)

    def copy(self, target: np.ndarray, source: np.ndarray) -> None:
        np.copyto(target, source)

    def overlap(self, first: np.ndarray, second: np.ndarray) -> bool:
        return np.may_share_memory(first, second)

    def share_elements(self, first: np.ndarray, second: np.ndarray) -> bool:
        return np.shares_memory(first, second)

    def is_free(self, array: Any, others: tuple[Any, ...], replaceable: tuple[bool, ...]) -> bool:
        return natives.is_free(array, others, replaceable)

    def is_writable(self, array: np.ndarray) -> bool:
        return array.flags.writeable

    def upload(self, values: np.ndarray, tensor: Tensor) -> np.ndarray:
        array = self.empty(tensor)
        array[...] = values
        return array

    def download(self, array: np.ndarray) -> np.ndarray:
        return array

    def link(self, steps: Sequence[Step], names: Sequence[str], threads: int) -> Program:
        program = CpuProgram(steps, names, threads)
        self.check_room("the workspace", program.workspace)
        return program.callable()

    def time(self, run: Callable[[], object], repeats: int) -> float:
        start = time.perf_counter()
        for _ in range(repeats):
            run()
        return (time.perf_counter() - start) / repeats

    def precompile(self, solutions: Iterable[Solution]) -> None:
        from kernelry.runtime.precompile import precompile

        steps = [step for solution in solutions for step in solution.prepare + solution.steps]
        builds = [Build.of(s) for s in steps if isinstance(s, NativeStep) and not s.when]
        precompile([ALLOCATE, pool.RUN, pool.SHARE, *builds])

"""An NVIDIA GPU as a device. Its arrays are torch's."""

import functools
import sys
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np
import torch

from kernelry import ArgumentError, ArgumentTypeError, KernelryError
from kernelry.problems import Tensor
from kernelry.problems.tensor import numpy_dtype
from kernelry.runtime.device import Device, Program
from kernelry.solvers import PythonStep, Solution
from kernelry.solvers.buffers import Kind
from kernelry.solvers.solution import Step
from kernelry_cuda import streams
from kernelry_cuda.card import Card
from kernelry_cuda.compiler import Build, precompile
from kernelry_cuda.launch import Launch
from kernelry_cuda.program import Arrays, GpuProgram
from kernelry_cuda.timing import Stopwatch

_opened: dict[int, "Gpu"] = {}


def open_gpu(index: int | None) -> "Gpu":
    if index in _opened:
        return _opened[index]
    if torch.version.cuda is None:
        raise KernelryError(
            f"device=cuda needs a build of torch for CUDA, got {torch.__version__}; install one"
        )
    if not torch.cuda.is_available():
        raise KernelryError(
            "device=cuda needs a GPU, and torch finds none; check the driver and "
            "CUDA_VISIBLE_DEVICES"
        )
    if index is None:
        return open_gpu(torch.cuda.current_device())
    if index >= (count := torch.cuda.device_count()):
        raise ArgumentError(f"device=cuda:{index} does not exist; use an index below {count}")
    facts = torch.cuda.get_device_properties(index)
    card = Card(
        (facts.major, facts.minor),
        facts.multi_processor_count,
        facts.shared_memory_per_block_optin,
        facts.L2_cache_size,
    )
    gpu = Gpu(torch.device("cuda", index), facts.name, facts.total_memory, card)
    return _opened.setdefault(index, gpu)


class Gpu(Device):
    kind = "cuda"

    def __init__(self, place: torch.device, model: str, memory: int, card: Card) -> None:
        self.place, self.memory, self.card = place, memory, card
        self.name = f"cuda:{place.index}"
        self.identity = f"cuda {model}, {card.multiprocessors} multiprocessors"

    def adopt(self, array: Any) -> torch.Tensor:
        if isinstance(array, torch.Tensor):
            if array.layout is not torch.strided:
                raise ArgumentTypeError(f"a {array.layout} tensor cannot be read; use .to_dense()")
            return array
        try:
            return streams.borrow(array) if _is_cupy(array) else torch.from_dlpack(array)
        except (BufferError, RuntimeError, TypeError) as error:
            raise ArgumentTypeError(
                f"this {type(array).__name__} cannot be read: {error}"
            ) from error

    def restore(self, array: torch.Tensor, like: Any) -> Any:
        return streams.lend(array) if _is_cupy(like) else array

    def signature(self, array: torch.Tensor) -> tuple[Any, ...]:
        return array.shape, array.stride(), array.dtype

    def describe(self, array: torch.Tensor) -> Tensor:
        return Tensor(tuple(array.shape), str(array.dtype).removeprefix("torch."), array.stride())

    def allocator(self, tensor: Tensor) -> Callable[[], torch.Tensor]:
        dtype = getattr(torch, tensor.dtype)
        return functools.partial(
            torch.empty_strided, tensor.shape, tensor.strides, dtype=dtype, device=self.place
        )

    def copy(self, target: torch.Tensor, source: torch.Tensor) -> None:
        target.copy_(source)
        streams.hand_back((target, source))

    def overlap(self, first: torch.Tensor, second: torch.Tensor) -> bool:
        return first.data_ptr() < _end(second) and second.data_ptr() < _end(first)

    def is_writable(self, array: torch.Tensor) -> bool:
        return not getattr(array, "is_copy", False)

    def upload(self, values: np.ndarray, tensor: Tensor) -> torch.Tensor:
        # As bytes, since torch takes no bfloat16 from NumPy.
        host = np.array(np.broadcast_to(values, tensor.shape), numpy_dtype(tensor.dtype), order="C")
        array = self.empty(tensor)
        if tensor.size:
            raw = torch.from_numpy(host.reshape(-1).view(np.uint8)).to(self.place)
            array.copy_(raw.view(array.dtype).view(tensor.shape))
        return array

    def download(self, array: torch.Tensor) -> np.ndarray:
        if array.dtype is torch.bfloat16:
            return array.view(torch.int16).cpu().numpy().view(numpy_dtype("bfloat16"))
        return array.cpu().numpy()

    def link(self, steps: Sequence[Step], names: Sequence[str], threads: int) -> Program:
        program = GpuProgram(self, steps, names)
        run = self._pack if any(_packs_into(step, names) for step in steps) else self._run
        return functools.partial(run, program)

    def _run(self, program: GpuProgram, arrays: Arrays) -> None:
        previous = torch.cuda._exchange_device(self.place.index)  # `torch.cuda.device`, but quick
        try:
            program.run(arrays)
        finally:
            torch.cuda._maybe_exchange_device(previous)

    def _pack(self, program: GpuProgram, arrays: Arrays) -> None:
        """What a layer keeps must be there for every later call, on whichever stream."""
        with torch.cuda.device(self.place):
            if torch.cuda.is_current_stream_capturing():
                raise KernelryError(
                    "this layer has yet to pack its weights; call it once with such an input "
                    "before capturing a CUDA graph"
                )
            program.run(arrays)
            torch.cuda.current_stream().synchronize()

    @functools.cached_property
    def _stopwatch(self) -> Stopwatch:
        return Stopwatch()

    def time(self, run: Callable[[], object], repeats: int) -> float:
        with torch.cuda.device(self.place):
            return self._stopwatch.time(run, repeats)

    def precompile(self, solutions: Iterable[Solution]) -> None:
        steps = [step for solution in solutions for step in solution.prepare + solution.steps]
        builds = [
            Build.of(step)
            for step in steps
            if isinstance(step, PythonStep) and isinstance(step.function, Launch)
        ]
        precompile(builds, self.card.capability, self.place.index)


def _is_cupy(array: Any) -> bool:
    return "cupy" in sys.modules and isinstance(array, sys.modules["cupy"].ndarray)


def _end(array: torch.Tensor) -> int:
    last = sum((size - 1) * stride for size, stride in zip(array.shape, array.stride()))
    return array.data_ptr() + (last + 1) * array.element_size()


def _packs_into(step: Step, names: Sequence[str]) -> bool:
    """Whether a step fills a packed buffer that outlives the run."""
    if not isinstance(step, PythonStep) or not isinstance(step.function, Launch):
        return False
    _, target = step.arguments[0]
    return target.kind is Kind.PACKED and target.name in names

"""Runs a solution's steps on torch's current stream."""

import functools
import pkgutil
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

import torch

from kernelry import KernelryError
from kernelry.solvers import Buffer, PythonStep
from kernelry.solvers.buffers import Kind
from kernelry.solvers.solution import Step, buffers_of, sizes_of
from kernelry_cuda.compiler import ALIGNMENT, Build, loaded
from kernelry_cuda.launch import Launch
from kernelry_cuda.streams import hand_back

if TYPE_CHECKING:
    from kernelry_cuda.device import Gpu

Arrays = tuple[torch.Tensor, ...]


class GpuProgram:
    """Steps see the caller's arrays, then the tables, then one array for each scratch buffer."""

    def __init__(self, gpu: "Gpu", steps: Sequence[Step], names: Sequence[str]) -> None:
        self._gpu = gpu
        tables = dict.fromkeys(b.content for b in buffers_of(steps) if b.kind is Kind.TABLE)
        self._tables = tuple(
            torch.frombuffer(bytearray(table), dtype=torch.uint8).to(gpu.place) for table in tables
        )
        sizes = sizes_of(steps, Kind.SHARED, Kind.PRIVATE, Kind.PACKED, Kind.COUNTERS)
        sizes = {name: size for name, size in sizes.items() if name not in names}
        gpu.check_room("the workspace", sum(sizes.values()))
        # torch's allocator reuses scratch memory, and knows about streams and graphs.
        zeroed = sizes_of(steps, Kind.COUNTERS)
        self._scratch = [
            functools.partial(
                torch.zeros if name in zeroed else torch.empty,
                size,
                dtype=torch.uint8,
                device=gpu.place,
            )
            for name, size in sizes.items()
        ]
        self._slots = [*names, *tables, *sizes]
        self._steps = [self._link(step) for step in steps]

    def run(self, arrays: Arrays) -> None:
        everything = arrays + self._tables
        for allocate in self._scratch:
            everything += (allocate(),)
        for step in self._steps:
            step(everything)
        hand_back(arrays)

    def _slot(self, buffer: Buffer) -> int:
        return self._slots.index(buffer.content or buffer.name)

    def _link(self, step: Step) -> Callable[[Arrays], None]:
        if not isinstance(step, PythonStep) or step.when:
            raise KernelryError(f"{self._gpu.name} runs only Python steps without a condition")
        if isinstance(step.function, Launch) and self._gpu.place.type == "cuda":
            return _DirectLaunch(self._gpu, step, self._slot).run

        def view(buffer: Buffer, arrays: Arrays) -> torch.Tensor:
            memory, tensor = arrays[self._slot(buffer)], buffer.tensor
            flat = memory.as_strided([memory.numel()], [1]).view(getattr(torch, tensor.dtype))
            return flat[buffer.offset :].as_strided(tensor.shape, tensor.strides)

        def run(arrays: Arrays) -> None:
            step.function(
                **{k: view(v, arrays) if isinstance(v, Buffer) else v for k, v in step.arguments}
            )

        return run


class _DirectLaunch:
    """Hands addresses to a compiled kernel, in a fraction of the time of Triton's dispatcher."""

    def __init__(self, gpu: "Gpu", step: PythonStep, slot: Callable[[Buffer], int]) -> None:
        launch = step.function
        assert isinstance(launch, Launch)
        self._gpu, self._step, self._grid = gpu, step, (*launch.grid, 1)
        self._names = names = pkgutil.resolve_name(launch.kernel).arg_names
        values = dict(launch.numbers + launch.constants)
        self._arguments = [values.get(name) for name in names]
        self._pointers = [
            (names.index(name), slot(buffer), buffer.offset * buffer.tensor.itemsize)
            for name, buffer in step.arguments
        ]
        self._kernel = self._load(())

    def _load(self, unaligned: Sequence[str]) -> Any:
        gpu = self._gpu
        with torch.cuda.device(gpu.place):
            return loaded(Build.of(self._step, unaligned), gpu.card.capability, gpu.place.index)

    def run(self, arrays: Arrays) -> None:
        arguments, bits = self._arguments.copy(), 0
        for position, slot, offset in self._pointers:
            arguments[position] = address = arrays[slot].data_ptr() + offset
            bits |= address
        kernel = self._kernel
        if bits % ALIGNMENT:
            kernel = self._load(
                [self._names[at] for at, _, _ in self._pointers if arguments[at] % ALIGNMENT]
            )
        # `torch.cuda.current_stream` takes microseconds.
        stream = torch._C._cuda_getCurrentRawStream(self._gpu.place.index)
        function, metadata = kernel.function, kernel.packed_metadata
        kernel.run(*self._grid, stream, function, metadata, None, None, None, *arguments)

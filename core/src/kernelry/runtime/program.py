"""Links steps into records that the native dispatcher runs in one call."""

import ctypes
import functools
import operator
import struct
from collections.abc import Sequence
from typing import Any

import numpy as np

from kernelry.problems import Tensor
from kernelry.runtime import machine_code, records
from kernelry.runtime.device import Program
from kernelry.runtime.machine_code import Build
from kernelry.runtime.natives import natives
from kernelry.runtime.pool import SHARE, pool
from kernelry.runtime.records import LINE, MOST_ARGUMENTS, Base
from kernelry.runtime.workspace import (
    ALIGNMENT,
    Workspace,
    address_of,
    aligned_bytes,
    borrow,
    give_back,
    round_up,
)
from kernelry.solvers import Buffer, NativeStep, table
from kernelry.solvers.buffers import Kind
from kernelry.solvers.solution import Step, sizes_of

_SECONDS_PER_THREAD = 2e-6  # A thread that gets less work than this is not worth its hand-over.
_ALWAYS = table([1])


def _lay_out(sizes: dict[str, int], start: int) -> tuple[dict[str, int], int]:
    """Each name's offset, and the end."""
    offsets = {}
    for name, size in sizes.items():
        offsets[name], start = start, start + round_up(size, ALIGNMENT)
    return offsets, start


def _view_of(array: np.ndarray, offset: int, tensor: Tensor) -> np.ndarray:
    """The tensor that starts `offset` bytes from the array's first element, with any strides."""
    lowest = address_of(array) + offset + tensor.span.start * tensor.itemsize
    memory: Any = (ctypes.c_byte * tensor.span_bytes).from_address(lowest)
    memory.owner = array  # So a view that a step keeps stays valid.
    view = tensor.within(memory)
    view.flags.writeable = array.flags.writeable
    return view


class CpuProgram:
    def __init__(self, steps: Sequence[Step], names: Sequence[str], threads: int) -> None:
        self._steps, self._names = steps, list(names)
        self._tables: dict[bytes, np.ndarray] = {}
        self._held: list[np.ndarray] = []

        self._counters, counters_end = _lay_out(sizes_of(steps, Kind.COUNTERS), 8 * LINE)
        scratch = sizes_of(steps, Kind.SHARED, Kind.PACKED)
        scratch = {name: size for name, size in scratch.items() if name not in names}
        privates = [_lay_out(sizes_of([step], Kind.PRIVATE), 0) for step in steps]
        self._private_start = round_up(counters_end, 8 * LINE)
        stride = round_up(max((end for _, end in privates), default=0), 8 * LINE)
        self._shared, self.workspace = _lay_out(scratch, self._private_start + threads * stride)
        self._privates = [offsets for offsets, _ in privates]

        rows = [self._record(index, threads) for index in range(len(steps))]
        self._threads = max((row[records.Step.THREADS] for row in rows), default=1)
        header = [pool.address, machine_code.address(SHARE), len(steps), threads]
        header += [counters_end // 8 - LINE, self._private_start, stride]
        self._words = np.array(header + [word for row in rows for word in row], np.int64)
        self._address = address_of(self._words)
        self._entry = natives.run
        pool.provide(self._threads)

    def _record(self, index: int, threads: int) -> list[int]:
        step = self._steps[index]
        values: list[Any] = [step.when or _ALWAYS]
        record = [0, 1, 1, 0]
        if isinstance(step, NativeStep):
            for _, value in step.arguments:
                values += value if isinstance(value, tuple) else [value]
            if len(values) > MOST_ARGUMENTS:
                raise ValueError(f"{step.kernel.factory} has over {MOST_ARGUMENTS} arguments")
            seconds = min(step.seconds, 1.0)
            record = [
                0 if step.when else machine_code.address(Build.of(step)),  # Compiled if needed.
                step.tasks,
                max(1, min(threads, step.tasks, int(seconds / _SECONDS_PER_THREAD))),
                int(seconds * 1e9),
            ]
        flush = isinstance(step, NativeStep) and not step.keeps_subnormals
        self._held.append(np.array([self._pair(value, index) for value in values], np.int64))
        return [*record, len(values) - 1, address_of(self._held[-1]), flush]

    def _pair(self, value: Any, index: int) -> tuple[int, int]:
        """An argument as a number and the `Base` that is added to it."""
        if isinstance(value, float):
            return struct.unpack("q", struct.pack("d", value))[0], Base.NOTHING
        if not isinstance(value, Buffer):
            return operator.index(value), Base.NOTHING
        offset = value.offset * value.tensor.itemsize
        if value.kind is Kind.TABLE:
            return address_of(self._table(value)) + offset, Base.NOTHING
        if value.kind is Kind.PRIVATE:
            return self._privates[index][value.name] + offset, Base.PRIVATE
        if value.kind is Kind.COUNTERS:
            return self._counters[value.name] + offset, Base.WORKSPACE
        if value.kind is Kind.OPERAND or value.name in self._names:
            return offset, Base.ARRAYS + self._names.index(value.name)
        return self._shared[value.name] + offset, Base.WORKSPACE

    def _table(self, buffer: Buffer) -> np.ndarray:
        if buffer.content not in self._tables:
            memory = self._tables[buffer.content] = aligned_bytes(len(buffer.content))
            memory[:] = np.frombuffer(buffer.content, np.uint8)
        return self._tables[buffer.content]

    def callable(self) -> Program:
        """`run`, or for small work the native call itself."""
        direct = all(isinstance(step, NativeStep) and not step.when for step in self._steps)
        if direct and self._threads == 1 and self.workspace <= records.STACK_WORKSPACE:
            return functools.partial(self._entry, self._address, 0, self)  # It keeps this alive.
        return self.run

    def run(self, arrays: tuple[np.ndarray, ...]) -> None:
        """`arrays` must be a tuple of NumPy arrays that are as the steps' buffers describe."""
        if pool.threads < self._threads:  # after a fork
            pool.provide(self._threads)
        workspace = borrow(self.workspace)
        while stopped := self._entry(self._address, workspace.address, arrays):
            resume = self._step_in_python(stopped - 1, arrays, workspace)
            workspace.memory[:8].view(np.int64)[0] = resume + 1
        give_back(workspace)

    def _step_in_python(self, index: int, arrays: tuple[Any, ...], workspace: Workspace) -> int:
        """Do what the dispatcher cannot, and return the step to go on with."""
        step = self._steps[index]
        if isinstance(step, NativeStep):
            function = records.Program.SIZE + index * records.Step.SIZE + records.Step.FUNCTION
            self._words[function] = machine_code.address(Build.of(step))
            return index

        def view(buffer: Buffer) -> np.ndarray:
            (offset, base), tensor = self._pair(buffer, index), buffer.tensor
            if base == Base.NOTHING:
                memory, offset = self._table(buffer), buffer.offset * tensor.itemsize
            elif base >= Base.ARRAYS:
                return _view_of(arrays[base - Base.ARRAYS], offset, tensor)
            else:
                memory = workspace.memory[self._private_start if base == Base.PRIVATE else 0 :]
            return tensor.within(memory, offset)

        step.function(**{k: view(v) if isinstance(v, Buffer) else v for k, v in step.arguments})
        return index + 1

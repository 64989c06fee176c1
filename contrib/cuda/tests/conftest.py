"""With a GPU the tests use it. Without one, Triton's interpreter runs the same kernels."""

import os
from collections.abc import Iterator
from typing import Any

import numpy as np
import pytest
import torch

from kernelry.problems.tensor import numpy_dtype
from kernelry.runtime.devices import device_named
from kernelry.runtime.memo import forget_plans
from kernelry_cuda import device
from kernelry_cuda.card import Card

ON_GPU = torch.cuda.is_available()
if not ON_GPU:
    os.environ["TRITON_INTERPRET"] = "1"


class Interpreter(device.Gpu):
    """A small GPU whose memory is the host's."""

    def link(self, steps: Any, names: Any, threads: int) -> Any:
        return np.errstate(all="ignore")(device.GpuProgram(self, steps, names).run)

    def time(self, run: Any, repeats: int) -> float:
        return device_named("cpu").time(run, 1)

    def precompile(self, solutions: Any) -> None:
        pass


def _mend_interpreter(patch: pytest.MonkeyPatch) -> None:
    """It knows no TF32, multiplies bfloat16 as integers, and truncates where a GPU rounds."""
    import triton.language as tl
    from triton.runtime.interpreter import InterpreterBuilder, TensorHandle

    dot, cast = InterpreterBuilder.create_dot, InterpreterBuilder.cast_impl
    bfloat16 = numpy_dtype("bfloat16")

    def operand(value: Any) -> Any:
        data = value.data.view(bfloat16) if value.dtype == tl.bfloat16 else value.data
        tf32 = data.astype(np.float32).view(np.int32) & -(1 << 13)  # All that tensor cores read.
        return TensorHandle(tf32.view(np.float32), tl.float32)

    def create_dot(self: Any, a: Any, b: Any, *rest: Any) -> Any:
        return dot(self, operand(a), operand(b), *rest)

    def cast_impl(self: Any, value: Any, kind: Any) -> Any:
        if kind.scalar == tl.bfloat16:
            return TensorHandle(value.data.astype(bfloat16).view(np.uint16), tl.bfloat16)
        return cast(self, value, kind)

    patch.setattr(InterpreterBuilder, "create_dot", create_dot)
    patch.setattr(InterpreterBuilder, "cast_impl", cast_impl)


@pytest.fixture(autouse=True)
def gpu(monkeypatch: pytest.MonkeyPatch, tmp_path: Any) -> Iterator[Any]:
    monkeypatch.setenv("KERNELRY_HOME", str(tmp_path))
    if not ON_GPU:
        card = Card((8, 0), multiprocessors=4, shared_bytes=227 << 10, l2_bytes=1 << 20)
        interpreter = Interpreter(torch.device("cpu", 0), "interpreter", 1 << 32, card)
        monkeypatch.setattr(device, "open_gpu", lambda index: interpreter)
        _mend_interpreter(monkeypatch)
    yield device_named("cuda")
    forget_plans()

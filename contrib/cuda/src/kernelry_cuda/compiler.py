"""Compiles launches. Triton keeps the machine code on disk."""

import contextlib
import functools
import pkgutil
import threading
from collections.abc import Collection, Iterable
from concurrent.futures import ThreadPoolExecutor
from typing import Any, Self

import attrs

from kernelry.solvers import PythonStep
from kernelry.solvers.solution import Items
from kernelry_cuda.launch import Launch

ALIGNMENT = 16
"""Bytes. Wide loads and stores need arrays that start at a multiple of this."""

_POINTERS = {"float32": "*fp32", "float16": "*fp16", "bfloat16": "*bf16"}
_MOST_THREADS = 16
_loading = threading.Lock()


@attrs.frozen
class Build:
    """All that a kernel's machine code depends on."""

    kernel: str
    types: Items
    constants: Items
    options: Items
    aligned: tuple[str, ...]

    @classmethod
    def of(cls, step: PythonStep, unaligned: Collection[str] = ()) -> Self:
        launch = step.function
        assert isinstance(launch, Launch)
        integer = "i64" if dict(launch.constants).get("WIDE") else "i32"

        def type_of(number: Any) -> Any:
            return tuple(map(type_of, number)) if isinstance(number, tuple) else integer

        types = [(name, _POINTERS[buffer.tensor.dtype]) for name, buffer in step.arguments]
        types += [(name, type_of(number)) for name, number in launch.numbers]
        aligned = tuple(name for name, _ in step.arguments if name not in unaligned)
        return cls(launch.kernel, tuple(types), launch.constants, launch.options, aligned)


@functools.cache
def compiled(build: Build, capability: tuple[int, int], index: int) -> Any:
    """Triton's `CompiledKernel`. Each GPU has its own, since it gets loaded into one."""
    import triton
    from triton.backends.compiler import GPUTarget

    kernel, types = pkgutil.resolve_name(build.kernel), dict(build.types)
    source = triton.compiler.ASTSource(
        kernel,
        {name: types.get(name, "constexpr") for name in kernel.arg_names},
        dict(build.constants),
        {(kernel.arg_names.index(n),): [["tt.divisibility", ALIGNMENT]] for n in build.aligned},
    )
    target = GPUTarget("cuda", 10 * capability[0] + capability[1], 32)
    return triton.compile(source, target, dict(build.options))


def loaded(build: Build, capability: tuple[int, int], index: int) -> Any:
    """The kernel, ready to run on that GPU, which must be the current one."""
    kernel = compiled(build, capability, index)
    with _loading:  # Triton would show a second thread a kernel that is only half loaded.
        kernel._init_handles()
    return kernel


def precompile(builds: Iterable[Build], capability: tuple[int, int], index: int) -> None:
    """Threads suffice: Triton's passes release the GIL, and its assembler is a process."""

    def attempt(build: Build) -> None:
        with contextlib.suppress(Exception):  # It fails again, and is reported, when it is needed.
            compiled(build, capability, index)

    with ThreadPoolExecutor(_MOST_THREADS) as pool:
        pool.map(attempt, set(builds))

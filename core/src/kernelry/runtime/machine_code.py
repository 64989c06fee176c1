"""Gets a kernel's address: from memory, from the cache on disk, or by compiling it."""

import ctypes
import functools
import hashlib
import importlib.util
import os
import threading
import time
from pathlib import Path
from typing import Any

import attrs
import llvmlite
from llvmlite import binding as llvm

from kernelry.runtime import code_cache
from kernelry.runtime.target import Target, current_target
from kernelry.settings import log
from kernelry.solvers import Buffer, Kernel
from kernelry.solvers.solution import NativeStep

_INLINED = "kernelry.simd", "kernelry.problems.activations", "kernelry.problems.formulas"
"""What any kernel may have compiled in."""

Signature = tuple[tuple[str, Any], ...]
"""Each argument's name and type: "int", "float", "float32*" and so on, or a tuple's length."""


@attrs.frozen
class Build:
    """All that decides a kernel's machine code, apart from its source and the target."""

    kernel: Kernel
    signature: Signature | None = None
    """None for the runtime's own kernels, which take three plain words."""

    @classmethod
    def of(cls, step: NativeStep) -> "Build":
        return cls(step.kernel, tuple((name, _type_of(value)) for name, value in step.arguments))

    def _sources(self) -> list[str]:
        package = self.kernel.factory.partition(":")[0].partition(".")[0]
        own = "kernelry.runtime" if package == "kernelry" else package
        return [own, *_INLINED]

    def key(self, target: Target) -> str:
        facts = self, target, *map(_first_digest, self._sources()), _compiler()
        module = self.kernel.factory.partition(":")[0]
        return f"{module}-{hashlib.sha256(repr(facts).encode()).hexdigest()[:32]}"

    def matches_key(self) -> bool:
        """False if the source has changed under this process, which may have imported either."""
        _changed.update(name for name in self._sources() if _digest(name) != _first_digest(name))
        return _changed.isdisjoint(self._sources())

    def compile(self, target: Target) -> bytes:
        from kernelry.simd.compiler import compile_kernel  # Imports Numba, which takes long.

        start = time.perf_counter()
        code = compile_kernel(self.kernel, self.signature, target)
        log.info("compiled %s in %.2f s", self.kernel, time.perf_counter() - start)
        return code


def _type_of(value: Any) -> str | int:
    if isinstance(value, Buffer):
        return f"{value.tensor.dtype}*"
    if isinstance(value, tuple):
        return len(value)
    return "float" if isinstance(value, float) else "int"


def _source_of(module: str) -> Path:
    spec = importlib.util.find_spec(module)
    if spec is None or spec.origin is None:
        raise ImportError(f"a kernel's factory must be in a file that imports; {module} is not")
    return Path(spec.origin)


def _digest(module: str) -> str:
    """Of all source files in a package, since a kernel may inline any of them."""
    source = _source_of(module)
    files = sorted(source.parent.rglob("*.py")) if source.stem == "__init__" else [source]
    return hashlib.sha256(b"\0".join(file.read_bytes() for file in files)).hexdigest()


_first_digest = functools.cache(_digest)
_changed: set[str] = set()


@functools.cache
def _compiler() -> tuple[str, str]:
    return _source_of("numba").with_name("_version.py").read_text(), llvmlite.__version__


_lock = threading.RLock()  # Held across a fork, so that no child finds LLVM in mid-call.
os.register_at_fork(
    before=_lock.acquire, after_in_parent=_lock.release, after_in_child=_lock.release
)
_addresses: dict[Build, int] = {}


def immortal(owner: Any) -> Any:
    """Code is never freed: a worker may be in it while the interpreter exits."""
    ctypes.pythonapi.Py_IncRef(ctypes.py_object(owner))
    return owner


@functools.cache
def _linker() -> llvm.LLJIT:
    return immortal(llvm.create_lljit_compiler(current_target().machine()))


def cached_code(build: Build) -> bytes:
    key = build.key(current_target())
    code = code_cache.read(key)
    if code is None:
        code = build.compile(current_target())
        if build.matches_key():
            code_cache.write(key, code)
    return code


def address(build: Build) -> int:
    """Of a function `int64 (int64 arguments, int64 task, int64 thread)`."""
    if build not in _addresses:
        with _lock:
            if build not in _addresses:
                _addresses[build] = _load(cached_code(build))
    return _addresses[build]


def _load(code: bytes) -> int:
    builder = llvm.JITLibraryBuilder().add_object_img(code).add_current_process()
    library = builder.export_symbol("entry").link(_linker(), os.urandom(8).hex())
    return immortal(library)["entry"]


def is_ready(build: Build) -> bool:
    """Whether `address` needs no compiler."""
    return build in _addresses or code_cache.read(build.key(current_target())) is not None

"""The instruction set that kernels are compiled for."""

import functools
import platform

import attrs
from llvmlite import binding as llvm

from kernelry import settings
from kernelry.errors import ArgumentError

_X86_V2 = ("sse4.2", "popcnt")
_X86_V3 = (*_X86_V2, "avx2", "fma", "f16c", "bmi", "bmi2", "lzcnt", "movbe")
_X86_V4 = (*_X86_V3, "avx512f", "avx512bw", "avx512cd", "avx512dq", "avx512vl")
_LEVELS = {"x86-64-v2": _X86_V2, "x86-64-v3": _X86_V3, "x86-64-v4": _X86_V4}


@attrs.frozen
class Target:
    triple: str
    cpu: str
    features: str
    """As LLVM writes them: "+avx2,-avx512f"."""

    dtype: str = "float32"
    """The type in which a kernel computes: float32, float64 or int32."""

    @functools.cache  # noqa: B019
    def computing_in(self, dtype: str) -> "Target":
        return attrs.evolve(self, dtype=dtype)

    def has(self, feature: str) -> bool:
        return f"+{feature}" in self.features.split(",")

    @property
    def is_x86(self) -> bool:
        return self.triple.startswith("x86_64")

    @functools.cached_property
    def has_masks(self) -> bool:
        """Whether loading or storing part of a vector costs no more than all of it."""
        return self.has("avx512vl")

    @functools.cached_property
    def vector_bytes(self) -> int:
        return 64 if self.has_masks else 32 if self.has("avx2") else 16

    @property
    def lanes(self) -> int:
        """The values of `dtype` in one vector."""
        return self.vector_bytes // (8 if self.dtype == "float64" else 4)

    @property
    def registers(self) -> int:
        return 16 if self.is_x86 and not self.has_masks else 32

    def machine(self) -> llvm.TargetMachine:
        llvm.initialize_all_targets()
        llvm.initialize_all_asmprinters()
        return llvm.Target.from_triple(self.triple).create_target_machine(
            cpu=self.cpu, features=self.features, opt=2, reloc="pic", codemodel="small"
        )


@functools.cache
def current_target() -> Target:
    """This processor, or the lesser one that KERNELRY_TARGET names."""
    features = llvm.get_host_cpu_features().flatten()
    host = Target(llvm.get_process_triple(), llvm.get_host_cpu_name(), features)
    name = settings.target_name()
    if name == "native":
        return host
    usable = [level for level, needs in _LEVELS.items() if all(map(host.has, needs))]
    if name not in usable:
        raise ArgumentError(
            f"KERNELRY_TARGET={name!r} cannot run on this {platform.machine()} processor; use one "
            f"of {', '.join(['native', *usable])}"
        )
    return Target(host.triple, name, ",".join(f"+{feature}" for feature in _LEVELS[name]))

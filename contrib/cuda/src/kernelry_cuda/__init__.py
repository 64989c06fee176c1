"""NVIDIA GPUs for kernelry. torch is imported when a GPU is opened, and Triton to compile."""

from pathlib import Path
from typing import TYPE_CHECKING

from kernelry import KernelryError
from kernelry.solvers import DeviceKind, hookimpl
from kernelry_cuda.implicit_gemm import ImplicitGemm

if TYPE_CHECKING:
    from kernelry.runtime.device import Device

_DLPACK_CUDA = 2


def _open(index: int | None) -> "Device":
    try:
        from kernelry_cuda.device import open_gpu
    except (ImportError, OSError) as error:
        raise KernelryError(
            f"device=cuda needs torch, which cannot be imported ({error}); "
            "install kernelry-cuda[gpu]"
        ) from error
    return open_gpu(index)


@hookimpl
def get_device_kinds() -> list[DeviceKind]:
    return [DeviceKind("cuda", (_DLPACK_CUDA,), _open)]


@hookimpl
def get_manifest() -> Path:
    return Path(__file__).with_name("ids.toml")


@hookimpl
def get_solvers() -> list[object]:
    return [ImplicitGemm()]

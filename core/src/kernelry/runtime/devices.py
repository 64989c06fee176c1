"""Finds the device of a name or of an array."""

import functools
from typing import Any

from kernelry.errors import ArgumentError, ArgumentTypeError
from kernelry.runtime.cpu import Cpu
from kernelry.runtime.device import Device
from kernelry.runtime.memo import Memo
from kernelry.solvers import registry

_DLPACK_CPU = 1
_torch_devices = Memo()


@functools.cache
def cpu() -> Cpu:
    return Cpu()


def device_named(name: str) -> Device:
    """The device that a problem's `device` names."""
    if name == "cpu":
        return cpu()
    kind, colon, index = name.partition(":")
    kinds = registry.installed().device_kinds
    if kind not in kinds or (colon and not index.isdecimal()):
        raise ArgumentError(
            f"device={name!r} is unknown; use one of {', '.join(['cpu', *kinds])}, or install the "
            "pack for that device"
        )
    return kinds[kind].open(int(index) if colon else None)


def device_of(name: str, array: Any) -> Device:
    """The device that holds the argument `name`."""
    # torch takes microseconds to name a device through DLPack.
    match getattr(array, "is_cpu", None):
        case None:
            return _by_dlpack(name, array)
        case True:
            return cpu()
    device = _torch_devices.get(array.device)
    if device is None:
        device = _torch_devices[array.device] = _by_dlpack(name, array)
    return device


def _by_dlpack(name: str, array: Any) -> Device:
    if not hasattr(array, "__dlpack_device__"):
        raise ArgumentTypeError(
            f"{name} is a {type(array).__name__}, not an array; pass a NumPy or any DLPack array"
        )
    try:
        dlpack_type, index = array.__dlpack_device__()
    except ValueError as error:
        raise ArgumentTypeError(f"{name} is on no device that DLPack knows: {error}") from error
    if dlpack_type == _DLPACK_CPU:
        return cpu()
    for kind in registry.installed().device_kinds.values():
        if dlpack_type in kind.dlpack_types:
            return kind.open(index)
    raise ArgumentTypeError(
        f"{name} is on the device {getattr(array, 'device', dlpack_type)}, which no installed "
        "plugin serves; move it to the CPU, or install the pack for that device"
    )

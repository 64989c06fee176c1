"""Takes in the caller's arrays, of any kind and on any device."""

import sys
from typing import Any

import numpy as np

from kernelry.errors import ArgumentTypeError
from kernelry.runtime.device import Device
from kernelry.runtime.devices import cpu, device_of


def adopt(name: str, array: Any, device: Device | None = None) -> tuple[Device, Any]:
    """The array's device, which must be `device` if one is given, and the array as its own kind."""
    if type(array) is np.ndarray:
        found: Device = cpu()
    else:
        found = device_of(name, array)
        if getattr(array, "requires_grad", False):
            if sys.modules["torch"].is_grad_enabled():
                raise ArgumentTypeError(
                    f"{name} requires a gradient, which this call would silently cut off; pass "
                    f"{name}.detach(), or call it under torch.no_grad()"
                )
            array = array.detach()
        array = found.adopt(array)
    if device is not None and found is not device:
        raise ArgumentTypeError(
            f"{name} is on {found.name}, but the other arrays are on {device.name}; move it there"
        )
    return found, array


def copy_of(name: str, array: Any, device: Device | None = None) -> tuple[Device, Any]:
    """Like `adopt`, but a dense copy that later changes to the array do not reach."""
    detached = array.detach() if getattr(array, "requires_grad", False) else array
    device, source = adopt(name, detached, device)
    found = device.describe(source)
    device.check_room(f"a copy of {name}", found.nbytes)
    copy = device.empty(found.dense(found.shape, found.dtype))
    device.copy(copy, source)
    return device, copy


def mark_written(array: Any) -> None:
    """Tell torch, or a backward pass that saved this tensor would silently use the new values."""
    torch = sys.modules.get("torch")
    if torch and isinstance(array, torch.Tensor):
        torch.autograd.graph.increment_version(array)

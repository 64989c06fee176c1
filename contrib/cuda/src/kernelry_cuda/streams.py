"""Orders our work, which goes on torch's current stream, with that of CuPy's current stream."""

from collections.abc import Iterable
from typing import Any

import torch


def borrow(array: Any) -> torch.Tensor:
    """A CuPy array as a tensor that remembers the stream of its owner."""
    import cupy

    with array.device:
        backwards = min(array.strides, default=0) < 0  # torch has no such tensors.
        tensor = torch.from_dlpack(array.copy() if backwards else array)  # Our stream waits.
        tensor.is_copy = backwards
        tensor.owner_stream = cupy.cuda.get_current_stream()
    return tensor


def hand_back(tensors: Iterable[torch.Tensor]) -> None:
    """Make the owners of borrowed tensors wait for what we have queued. The host does not wait."""
    for tensor in tensors:
        if owner := getattr(tensor, "owner_stream", None):
            ours = torch.cuda.current_stream(tensor.device)
            if owner.ptr != ours.cuda_stream:
                _as_torch(owner, tensor.device).wait_stream(ours)


def lend(tensor: torch.Tensor) -> Any:
    """One of our tensors as a CuPy array."""
    import cupy

    with cupy.cuda.Device(tensor.device.index):
        # Or torch would reuse the memory as soon as the array is dropped, with work still queued.
        tensor.record_stream(_as_torch(cupy.cuda.get_current_stream(), tensor.device))
        return cupy.from_dlpack(tensor)  # Its stream waits.


def _as_torch(stream: Any, device: torch.device) -> torch.cuda.Stream:
    if not stream.ptr:
        return torch.cuda.default_stream(device)
    return torch.cuda.ExternalStream(stream.ptr, device)

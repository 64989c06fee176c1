"""Adds each gradient of a maximum at its index."""

from collections.abc import Iterator
from typing import Any

from kernelry.runtime.target import Target
from kernelry.simd import KernelFunction, Pointer, Value, loop, minimum, staged, when
from kernelry.simd.memory import Mask, lanes_below, zeros
from kernelry.simd.nests import walk
from kernelry_pooling.kernels.tasks import load


def scatter_kernel(target: Target, *, interleaved: bool) -> KernelFunction:
    """A task owns a stretch of dx: whole planes, or a band of one. If channels are `interleaved`,
    a plane is an image. With the argument `sums`, dx is summed there and then rounded once."""
    lanes = target.lanes

    def vectors(count: Value) -> Iterator[tuple[Value, Mask]]:
        rest = count & (lanes - 1)
        for at in loop(0, count - rest, lanes):
            yield at, None
        with when(rest > 0):
            yield count - rest, lanes_below(rest)

    def add(a: Any, sums: Pointer, first: Value, stop: Value, low: Value, pixels: Value) -> None:
        """Of the windows with these numbers, those whose index is one of some pixels."""
        channels = a.channels if interleaved else 1
        for dy, indices, plane in walk(a.nest, 3, first, stop):
            for c in loop(channels) if interleaved else [0]:
                pixel = a.indices[indices + c * a.channel_strides[1]] - low
                with when(_is_below(pixel, pixels)):
                    total = sums + plane + pixel * channels + c
                    value = a.dy[dy + c * a.channel_strides[0]]
                    total[0] = total[0] + value.to(total[0].dtype)

    @staged
    def scatter(a: Any, task: Value) -> None:
        block, band = divmod(task, a.bands)
        first = block * a.planes_per_task
        last = minimum(first + a.planes_per_task, a.planes) - 1
        low = band * a.band_pixels
        pixels = minimum(a.band_pixels, a.pixels - low)
        count = ((last - first) * a.pixels + pixels) * a.channels
        dx = a.dx + (first * a.pixels + low) * a.channels
        sums = a.sums if "sums" in a else dx
        for at, mask in vectors(count):
            (sums + at).store(zeros(), mask)
        windows = (
            plane * a.windows + a.ends[2 * band + end] for end, plane in enumerate((first, last))
        )
        add(a, sums + -first * a.pixels * a.channels, *windows, low, pixels)
        if "sums" in a:
            for at, mask in vectors(count):
                (dx + at).store(load(sums + at, mask), mask)

    return lambda a, task, thread: scatter(a, task)


def _is_below(number: Value, limit: Value) -> Value:
    """Whether it is from 0 up to the limit. Flipping the signs makes that one comparison."""
    return number + _SIGN < limit + _SIGN


_SIGN = -(2**63)

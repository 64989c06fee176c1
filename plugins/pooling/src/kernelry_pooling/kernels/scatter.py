"""Adds each gradient of a maximum at its index."""

from collections.abc import Iterator
from typing import Any

from kernelry.runtime.target import Target
from kernelry.simd import (
    KernelFunction,
    Pointer,
    Value,
    Variable,
    loop,
    loop_while,
    minimum,
    staged,
    when,
)
from kernelry.simd.emitter import target
from kernelry.simd.memory import Mask, lanes_below, zeros
from kernelry.simd.nests import offsets
from kernelry_pooling.kernels.tasks import load, opaque, prefetch

_TOGETHER = 4
_SIGN = -(2**63)


def scatter_kernel(target: Target, *, packed: bool) -> KernelFunction:
    """A task owns a stretch of dx: whole planes, or a band of one. If channels take turns in dx, a
    plane is an image. With the argument `sums`, dx is summed there and then rounded once.

    If `packed`, the innermost loop has a stride of 1 in dy and in the indices.
    """

    def add_run(
        a: Any,
        dy: Pointer,
        indices: Pointer,
        sums: Pointer,
        count: Value,
        low: Value,
        pixels: Value,
    ) -> None:
        """Of some windows, those whose index is one of so many pixels from `low` on."""
        dy_step, index_step = (1, 1) if packed else (a.nest[2], a.nest[3])
        sums_step, channels, done = a.nest[4], a.channels, Variable(0)
        for together in _TOGETHER, 1:
            for at in loop(done.value, count - together + 1, together):
                values, names = opaque(dy + at * dy_step), opaque(indices + at * index_step)
                prefetch(values)
                prefetch(names)
                # These loads come first, as the processor makes those after a store wait for it.
                taken = [
                    (values[k * dy_step], names[k * index_step] - low) for k in range(together)
                ]
                for k, (value, pixel) in enumerate(taken):
                    with when(pixel + _SIGN < pixels + _SIGN):  # One comparison guards both ends.
                        total = sums + (at + k) * sums_step + pixel * channels
                        total[0] += value.to(total[0].dtype)
                done.value = at + together

    def add(a: Any, sums: Pointer, first: Value, stop: Value, low: Value, pixels: Value) -> None:
        """The same for the windows with these numbers in the nest."""
        at, run = Variable(first), a.nest[1]
        for _ in loop_while(lambda: at.value < stop):
            dy, indices, plane = offsets(a.nest, 3, at.value)
            count = minimum(run - at.value % run, stop - at.value)
            for c in loop(a.turns):
                inputs = (
                    a.dy + dy + c * a.turn_strides[0],
                    a.indices + indices + c * a.turn_strides[1],
                )
                add_run(a, *inputs, opaque(sums + plane + c), count, low, pixels)
            at.value += count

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
        for at, mask in _vectors(count):
            prefetch(sums + at)
            (sums + at).store(zeros(), mask)
        start, stop = first * a.windows + a.ends[2 * band], last * a.windows + a.ends[2 * band + 1]
        add(a, sums + -first * a.pixels * a.channels, start, stop, low, pixels)
        if "sums" in a:
            for at, mask in _vectors(count):
                (dx + at).store(load(sums + at, mask), mask)

    return lambda a, task, thread: scatter(a, task)


def _vectors(count: Value) -> Iterator[tuple[Value, Mask]]:
    """A loop over those that cover so many elements: where each starts, and its mask."""
    rest = count & (target().lanes - 1)
    for at in loop(0, count - rest, target().lanes):
        yield at, None
    with when(rest > 0):
        yield count - rest, lanes_below(rest)

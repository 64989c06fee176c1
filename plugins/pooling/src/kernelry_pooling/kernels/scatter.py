"""Adds each gradient of a maximum at its index."""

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
    select,
    staged,
    when,
)
from kernelry.simd.memory import opaque, zeros
from kernelry.simd.nests import load_along, offsets, store_along
from kernelry_pooling.kernels.tasks import prefetch, vectors_of

_TOGETHER = 4
_SIGN = -(2**63)


def scatter_kernel(
    target: Target, *, steps: tuple[int, ...] | None, overlaps: bool, shared: bool
) -> KernelFunction:
    """A task owns a stretch of dx: whole planes, or a band of one. If channels take turns in dx, a
    plane is an image. With the argument `sums`, dx is summed there and then rounded once.

    `steps` are the innermost loop's, if they are among the usual: through dy, the indices and dx.
    Only with `overlaps` can an index be named twice. If windows are `shared` with other bands, a
    branch on their indices would be a guess.
    """

    def add_run(a: Any, starts: list[Pointer], count: Value, low: Value, pixels: Value) -> None:
        """Of some gradients, those whose index is one of so many pixels from `low` on."""
        strides, spare = steps or a.inner_strides, a.spare.view(starts[2].dtype)
        channels = 1 if steps == (1, 1, 0) else a.channels

        def add_some(at: Value, together: int) -> None:
            dy, indices, sums = (opaque(p + at * stride) for p, stride in zip(starts, strides))
            prefetch(indices, together)
            # These loads come first, as the processor makes those after a store wait for it.
            taken = [(dy[k * strides[0]], indices[k * strides[1]] - low) for k in range(together)]
            for k, (value, pixel) in enumerate(taken):
                inside = pixel + _SIGN < pixels + _SIGN  # One comparison guards both ends.
                total = sums + pixel * channels + k * strides[2]
                total = total.where(inside, spare + k) if shared else total
                with when(shared or inside):
                    total[0] = total[0] + value.to(total[0].dtype) if overlaps else value

        for at, rest in vectors_of(count, _TOGETHER):
            for first in [at] if rest is None else loop(at, count):
                add_some(first, _TOGETHER if rest is None else 1)

    def add(a: Any, sums: Pointer, first: Value, stop: Value, low: Value, pixels: Value) -> None:
        """The same for those steps of the nest. One more loop lies inside or outside its runs."""
        at, run, inside = Variable(first), a.nest[1], a.extra_inside != 0
        for _ in loop_while(lambda: at.value < stop):
            count, starts = (
                minimum(run - at.value % run, stop - at.value),
                offsets(a.nest, 3, at.value),
            )
            arrays = list(zip((a.dy, a.indices, sums), starts, a.outer_strides))
            for outer in loop(select(inside, count, a.extra)):
                places = [opaque(array + start + outer * step) for array, start, step in arrays]
                add_run(a, places, select(inside, a.extra, count), low, pixels)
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
        for at, rest in vectors_of(count):
            store_along(sums + at, 1, zeros(), rest)
        start = first * a.plane_steps + a.ends[2 * band]
        stop = last * a.plane_steps + a.ends[2 * band + 1]
        add(a, sums + -first * a.pixels * a.channels, start, stop, low, pixels)
        if "sums" in a:
            for at, rest in vectors_of(count):
                store_along(dx + at, 1, load_along(sums + at, 1, rest), rest)

    return lambda a, task, thread: scatter(a, task)

"""Adds the parts of a weight gradient, as `planning.partials` lays them out, and writes dw."""

from collections.abc import Sequence
from typing import Any

from kernelry.runtime.target import Target
from kernelry.simd.control import Variable, loop
from kernelry.simd.matrices import streaming_masks
from kernelry.simd.memory import Mask, Pointer, lane_masks, stack, zeros
from kernelry.simd.staging import KernelFunction, staged
from kernelry.simd.transpose import some_of, transpose
from kernelry.simd.values import Value, minimum

_LEVEL = 32  # parts that are added up before they join the total
_VECTORS = 4


def add_parts(first: Pointer, step: Value, count: Value, masks: Sequence[Mask]) -> list[Value]:
    """The sums of some adjacent vectors over `count` parts that are `step` apart."""
    totals = [Variable(zeros()) for _ in masks]
    for start in loop(0, count, _LEVEL):
        sums = [Variable(zeros()) for _ in masks]
        for part in loop(start, minimum(start + _LEVEL, count)):
            for at, mask in enumerate(masks):
                sums[at].value += (first + part * step + at * first.lanes).load(mask)
        for total, level in zip(totals, sums):
            total.value += level.value
    return [total.value for total in totals]


def add_parts_kernel(target: Target) -> KernelFunction:
    """For parts that are in dw's own order. A task is a block of values."""

    @staged
    def add_block(a: Any, start: Value) -> None:
        for at in loop(start, minimum(start + a.block, a.size), _VECTORS * target.lanes):
            for masks in streaming_masks(a.size - at, _VECTORS, target.lanes):
                for j, total in enumerate(add_parts(a.partials + at, a.part_step, a.parts, masks)):
                    (a.dw + at + j * target.lanes).store(total, masks[j])

    return lambda a, task, thread: add_block(a, task * a.block)


def add_panels_kernel(target: Target) -> KernelFunction:
    """For parts in panels: it undoes `transpose.pack_kernel`. A task is a block of one panel."""
    lanes = target.lanes

    def add_square(a: Any, panel: Pointer, dw: Pointer, k: Value, filters: Value) -> None:
        square = stack(lanes * lanes)
        for masks in streaming_masks(filters, 1, lanes):
            for at in loop(lanes):
                row = panel + a.places[minimum(k + at, a.depth - 1)] * a.pitch
                (square + at * lanes).store_all(add_parts(row, a.part_step, a.parts, masks))
        columns = transpose(square.load_all(lanes))
        for (mask,) in lane_masks(a.depth - k):
            for number, vector in some_of(columns, filters):
                (dw + number * a.depth + k).store(vector, mask)

    @staged
    def add_block(a: Any, task: Value) -> None:
        panel, start = task // a.blocks, task % a.blocks * a.block
        group, first = panel // a.panels, panel % a.panels * a.width
        filters = minimum(a.filters - first, a.width)
        for lane in loop(0, filters, lanes):
            sums = a.partials + panel * a.depth * a.pitch + lane
            dw = a.dw + (group * a.filters + first + lane) * a.depth
            for k in loop(start, minimum(start + a.block, a.depth), lanes):
                add_square(a, sums, dw, k, filters - lane)

    return lambda a, task, thread: add_block(a, task)

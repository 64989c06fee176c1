"""Transposition in registers, and the kernels that change the layout of activations and weights."""

import functools
import operator
from collections.abc import Iterator
from typing import Any

from kernelry.runtime.target import Target
from kernelry.simd.control import Variable, branch, loop, when
from kernelry.simd.memory import Mask, Pointer, lane_masks, lanes_below, zeros
from kernelry.simd.staging import KernelFunction, staged
from kernelry.simd.values import Value, minimum, select


def _interleave(lanes: int, block: int, unit: int, half: int) -> list[int]:
    """Within each block, alternate pieces of `unit` lanes from one half of two vectors."""
    return [
        source + first + half * block // 2 + start + at
        for first in range(0, lanes, block)
        for start in range(0, block // 2, unit)
        for source in (0, lanes)
        for at in range(unit)
    ]


def _every_other(lanes: int, block: int, half: int) -> list[int]:
    firsts = range(block * half, 2 * lanes, 2 * block)
    return [first + at for first in firsts for at in range(block)]


def transpose(rows: list[Value]) -> list[Value]:
    """The columns of a square of vectors, by shuffles that take one instruction each."""
    lanes, vectors = len(rows), list(rows)
    block = 2 if rows[0].dtype == "float64" else 4  # 128 bits, within which shuffles are cheap
    for gap in (1 << bit for bit in range(lanes.bit_length() - 1)):
        orders = [
            _interleave(lanes, block, gap, half)
            if gap < block
            else _every_other(lanes, block, half)
            for half in (0, 1)
        ]
        for at in (at for at in range(lanes) if not at & gap):
            pair = [vectors[at].shuffle(order, vectors[at + gap]) for order in orders]
            vectors[at], vectors[at + gap] = pair
    if block == 2:
        return vectors
    return [vectors[at & ~3 | (at & 1) << 1 | (at & 2) >> 1] for at in range(lanes)]


def load_columns(
    source: Pointer, step: Value, rows: Value, mask: Mask, ahead: Value | int | None = None
) -> list[Value]:
    """The columns of a square whose rows are `step` apart. Beyond `rows`, the last one repeats.

    So many streams are more than the hardware follows: it can prefetch a square that is `ahead`.
    """
    last = minimum(rows, source.lanes) - 1
    starts = [source + minimum(at, last) * step for at in range(source.lanes)]
    if ahead is not None:
        for start in starts:
            (start + ahead).prefetch(2)
    return transpose([start.load(mask) for start in starts])


def some_of(vectors: list[Value], count: Value) -> Iterator[tuple[int, Value]]:
    """Like `enumerate`, but the loop's body runs only for the first `count` vectors."""
    for all_of_them in branch(count >= len(vectors)):
        for at, vector in enumerate(vectors):
            with when(all_of_them or at < count):
                yield at, vector


def layout_kernel(target: Target) -> KernelFunction:
    """Copies between channels first and channels last. A task is a block of one image."""

    def copy_square(a: Any, image: Value, c: Value, p: Value) -> None:
        to_last = a.to_last != 0

        def in_turn(of_planar: Value, of_mixed: Value) -> tuple[Value, Value]:
            """The source's and the copy's."""
            return select(to_last, of_planar, of_mixed), select(to_last, of_mixed, of_planar)

        planar = a.planar + (image * a.channels + c) * a.plane_step + p
        mixed = a.mixed + (image * a.pixels + p) * a.channels + c
        source, copy = planar.where(to_last, mixed), mixed.where(to_last, planar)
        source_step, copy_step = in_turn(a.plane_step, a.channels)
        rows, columns = in_turn(a.channels - c, a.pixels - p)
        for plane in range(target.lanes):  # The mixed side is workspace, and so in cache.
            (planar + plane * a.plane_step + 3 * planar.line).prefetch(2)
        vectors = load_columns(source, source_step, rows, lanes_below(columns))
        for (mask,) in lane_masks(rows):
            for at, vector in some_of(vectors, columns):
                (copy + at * copy_step).store(vector, mask)

    @staged
    def copy_block(a: Any, image: Value, pixel: Value, channel: Value) -> None:
        # Channels inside: pixels can be a power of two apart, and then share a few cache sets.
        for p in loop(pixel, minimum(pixel + a.pixel_block, a.pixels), target.lanes):
            for c in loop(channel, minimum(channel + a.channel_block, a.channels), target.lanes):
                copy_square(a, image, c, p)

    def change_layout(a: Any, task: int, thread: int) -> None:
        rest, channel = divmod(task, a.channel_blocks)
        image, pixel = divmod(rest, a.pixel_blocks)
        copy_block(a, image, pixel * a.pixel_block, channel * a.channel_block)

    return change_layout


def pack_kernel(target: Target) -> KernelFunction:
    """Transposes `width` filters into a panel; `places` says in which row each weight belongs.

    Lanes beyond the last filter repeat it: what is computed from them is never stored.
    Integers lose their zero point. Each task notes whether any weight is infinite or NaN.
    """

    @staged
    def pack_block(a: Any, task: Value) -> None:
        panel, start, nothing = (
            task // a.pack_blocks,
            task % a.pack_blocks * a.block,
            Variable(zeros()),
        )
        group, first = panel // a.panels, panel % a.panels * a.width
        filters = minimum(a.filters - first, a.width)
        for lane in loop(0, a.pitch, target.lanes):
            row = minimum(lane, filters - 1)
            source = a.w + (group * a.filters + first + row) * a.depth
            packed = a.packed + panel * a.depth * a.pitch + lane
            for k in loop(start, minimum(start + a.block, a.depth), target.lanes):
                columns = load_columns(
                    source + k,
                    a.depth,
                    filters - row,
                    lanes_below(a.depth - k),
                    target.lanes * a.depth,
                )
                if "w_zero" in a:
                    w_zero = (a.w_zero + group * a.filters + first + row).load(
                        lanes_below(filters - row)
                    )
                    columns = [column - w_zero for column in columns]
                nothing.value += functools.reduce(operator.add, columns) * 0
                for at, vector in some_of(columns, a.depth - k):
                    (packed + a.places[k + at] * a.pitch).store(vector)
        a.not_finite[task] = (nothing.value.reduce(operator.add) != 0).to("int64")

    return lambda a, task, thread: pack_block(a, task)

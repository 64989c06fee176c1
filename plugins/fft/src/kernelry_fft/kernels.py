"""The kernels. Each has an array of slots, in which tiles turn into spectra and back.

A task takes a share of the items. An item has a bunch of groups, a block of their filters, and a
block of the tiles or a part of them. Only an item with all channels and filters has several groups.
"""

import functools
from collections.abc import Callable, Iterator
from typing import Any

from kernelry.runtime.target import Target
from kernelry.simd import KernelFunction, Value, branch, constant, loop, minimum, select, staged
from kernelry.simd.epilogue import finished
from kernelry.simd.panels import share
from kernelry_fft.boxes import Part, filter_box, input_box, output_box
from kernelry_fft.butterflies import Complex
from kernelry_fft.copying import expect, read, write
from kernelry_fft.products import Product, Spectra, correlate
from kernelry_fft.stages import to_spectra, to_tiles


def _items(a: Any, task: Value, *counts: Value) -> Iterator[list[Value]]:
    """The indices of the task's items. Those after the first have these counts."""
    first, count = share(a.items, task, a.tasks)
    for item in loop(first, first + count):
        indices = [item]
        for each in reversed(counts):
            indices[:1] = divmod(indices[0], each)
        yield indices


def _block(index: Value, size: Value, total: Value) -> tuple[Value, Value]:
    """Where a block starts, and how many it has."""
    return index * size, minimum(total - index * size, size)


def _unless_unfit(work: Callable[[Any, Value], None]) -> KernelFunction:
    """In the weight gradient, dy stands for the filters."""

    @staged
    def attempt(a: Any, task: Value) -> None:
        for hopeless in branch((a.unfit_x[0] | a.unfit_filters[0]) != 0):
            if hopeless:
                a.unfit[0] = 1
            else:
                work(a, task)

    return lambda a, task, thread: attempt(a, task)


def _packed(a: Any, group: Value, piece: Value, c: Value, channels: Value, k: Value) -> Spectra:
    """In the order of their use: [group][piece][block of channels][frequency][filter][channel]."""
    pair = constant(2 * a.packed.lanes)
    block = ((group * a.pieces + piece) * a.channels + c) * a.frequencies * a.filters
    row = channels * pair
    return Spectra(a.packed + block * pair + k * row, row, pair, a.filters * row)


def _in_slots(a: Any, first: Value | int, row: Value | int, column: Value | int) -> Spectra:
    pair = constant(2 * a.slots.lanes)
    return Spectra(a.slots + first * a.slot, row * a.slot, column * a.slot, pair)


def _following(a: Any, tile: Value) -> tuple[Part, Value]:
    """That tile, or after the last the first; and by how many groups it is further on."""
    beyond = tile == a.tiles
    return Part.of(a, "y", select(beyond, 0, tile)), select(beyond, a.group_block, 0)


def filters_kernel(target: Target) -> KernelFunction:
    @staged
    def transform_filters(a: Any, task: Value) -> None:
        for group, piece, block, k in _items(a, task, a.pieces, a.channel_blocks, a.filters):
            c, channels = _block(block, a.channel_block, a.channels)
            box = filter_box(a, Part.of(a, "w", piece), group * a.filters + k, c)
            read(a, a.w, box, channels, a.slots + a.slot, a.gain)
            to_spectra(target, a, a.slots, channels)
            spectra, packed = _in_slots(a, 0, 0, 1), _packed(a, group, piece, c, channels, k)
            for frequency in loop(a.frequencies):
                for at in loop(channels):
                    Complex.load(spectra.at(0, at, frequency)).store(packed.at(0, at, frequency))

    return lambda a, task, thread: transform_filters(a, task)


def forward_kernel(target: Target, *, activation: str | None) -> KernelFunction:
    """The slots hold sums[tile][group][filter], then from `a.signals` [tile][group][channel]."""

    def convolve(a: Any, task: Value) -> None:
        for bunch, split, block in _items(a, task, a.filter_blocks, a.tile_blocks):
            group, groups = _block(bunch, a.group_block, a.groups)
            k, filters = _block(split, a.filter_block, a.filters)
            first, tiles = share(a.tiles, block, a.tile_blocks)
            for piece in loop(a.pieces):
                for c in loop(0, a.channels, a.channel_block):
                    channels = minimum(a.channels - c, a.channel_block)
                    planes = groups * channels
                    read_tiles(a, first, tiles, Part.of(a, "w", piece), group, c, planes)
                    for at in loop(groups):
                        sums = _in_slots(a, at * filters, groups * filters, 1)
                        signals = _in_slots(a, a.signals + at * channels, planes, 1)
                        weights = _packed(a, group + at, piece, c, channels, k)
                        sizes, fresh = (tiles, filters, channels), (piece == 0) & (c == 0)
                        correlate(target, a, Product(sums, signals, weights, *sizes, fresh))
            write_tiles(a, first, tiles, group * a.filters + k, groups * filters)

    def read_tiles(
        a: Any, first: Value, tiles: Value, piece: Part, group: Value, c: Value, planes: Value
    ) -> None:
        for at in loop(tiles):
            box = input_box(a, Part.of(a, "y", first + at), piece, group * a.channels + c)
            slots = a.slots + (a.signals + at * planes) * a.slot
            read(a, a.x, box, planes, slots + a.slot, None)
            # After the last tile come the first one's next channels, or else the next block.
            channel = select(at + 1 < tiles, c, c + a.channel_block)
            again = (at + 1 == tiles) & (channel < a.channels)
            tile, further = _following(a, select(again, first, first + at + 1))
            channel = (group + further) * a.channels + select(channel < a.channels, channel, 0)
            expect(a, (a.x, input_box(a, tile, piece, channel), planes))
            to_spectra(target, a, slots, planes)

    def write_tiles(a: Any, first: Value, tiles: Value, k: Value, planes: Value) -> None:
        finish = functools.partial(finished, a, activation=activation)
        for done in loop(tiles):
            at = tiles - 1 - done  # Each moves into the room that the one after it has left.
            box = output_box(a, Part.of(a, "y", first + at), k)
            slots = a.slots + at * planes * a.slot
            expect(a, (a.y, box, planes))
            to_tiles(target, a, slots, planes)
            write(a, a.y, box, planes, slots + a.slot, a.bias + k, finish)

    return _unless_unfit(convolve)


def gradient_kernel(target: Target) -> KernelFunction:
    """The slots hold sums[group][filter][channel], then from `a.signals` for each tile of a block
    x[group][channel] and dy[group][filter]."""

    def sum_tiles(a: Any, task: Value) -> None:
        counts = a.pieces, a.filter_blocks, a.channel_blocks, a.parts
        for bunch, piece, split, block, part in _items(a, task, *counts):
            group, groups = _block(bunch, a.group_block, a.groups)
            k, filters = _block(split, a.filter_block, a.filters)
            c, channels = _block(block, a.channel_block, a.channels)
            (start, count), taps = share(a.tiles, part, a.parts), Part.of(a, "w", piece)
            inputs, planes = groups * channels, groups * (channels + filters)
            for first in loop(start, start + count, a.tile_block):
                tiles = minimum(start + count - first, a.tile_block)
                for at in loop(tiles):
                    tile = Part.of(a, "y", first + at)
                    slots = a.slots + (a.signals + at * planes) * a.slot
                    x = input_box(a, tile, taps, group * a.channels + c)
                    dy = output_box(a, tile, group * a.filters + k)
                    read(a, a.x, x, inputs, slots + a.slot, None)
                    read(a, a.dy, dy, planes - inputs, slots + (inputs + 1) * a.slot, a.gain)
                    tile, further = _following(a, first + at + 1)
                    x = input_box(a, tile, taps, (group + further) * a.channels + c)
                    dy = output_box(a, tile, (group + further) * a.filters + k)
                    expect(a, (a.x, x, inputs), (a.dy, dy, planes - inputs))
                    to_spectra(target, a, slots, planes)
                for at in loop(groups):
                    sums = _in_slots(a, at * filters * channels, 1, channels)
                    signals = _in_slots(a, a.signals + at * channels, 1, planes)
                    errors = _in_slots(a, a.signals + inputs + at * filters, 1, planes)
                    sizes = channels, filters, tiles
                    correlate(target, a, Product(sums, signals, errors, *sizes, first == start))
            to_tiles(target, a, a.slots, inputs * filters)
            for at in loop(groups * filters):
                box = filter_box(a, taps, group * a.filters + k + at, c)
                slots, dw = a.slots + (at * channels + 1) * a.slot, a.partials + part * a.part_step
                write(a, dw, box, channels, slots)

    return _unless_unfit(sum_tiles)

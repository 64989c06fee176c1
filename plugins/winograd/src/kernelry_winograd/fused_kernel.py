"""Transforms a block of tiles, multiplies it by each panel of weights and transforms it back."""

import math
from typing import Any

from kernelry.planning.costs import ceil_div
from kernelry.runtime.target import Target
from kernelry.simd import (
    KernelFunction,
    Pointer,
    Tile,
    Value,
    branch,
    loop,
    minimum,
    outlined,
    row_tiles,
    staged,
    when,
)
from kernelry.simd.panels import block_and_split, share
from kernelry.simd.prefetch import PanelPrefetcher, Wishes
from kernelry.simd.survey import Survey
from kernelry.simd.windows import runs
from kernelry_winograd.layouts import ChannelsFirst, ChannelsLast


def fused_kernel(
    target: Target, *, rows: int, channels_last: bool, **options: Any
) -> KernelFunction:
    tiling = (ChannelsLast if channels_last else ChannelsFirst)(target.lanes, **options)
    width = tiling.vectors * target.lanes
    overlaps = math.prod(map(ceil_div, tiling.inputs, tiling.outputs))

    def wish_box(
        a: Any,
        image: Pointer,
        size: Any,
        channels: Value,
        pixel: Value,
        height: Any,
        columns: Value,
    ) -> None:
        wishes = Wishes(a)
        for i in loop(height):
            start = pixel + i * size[2]
            if channels_last:
                wishes.add(image + start * channels, columns * channels)
            else:
                for c in loop(channels):
                    wishes.add(image + c * size[1] * size[2] + start, columns)

    def wish_images(a: Any, first: Value, count: Value) -> None:
        """The transforms would wait for memory; the products have time to spare for it."""
        for run in runs(first, count, a.grid):
            y = a.y + run.image * a.filters * a.y_size[1] * a.y_size[2]
            wish_box(a, y, a.y_size, a.filters, *tiling.output_box(a, run))
        for run in runs(first + count, minimum(count, a.tiles - first - count), a.grid):
            x = a.x + run.image * a.channels * a.x_size[1] * a.x_size[2]
            top, left, columns = tiling.input_box(a, run)
            wish_box(
                a, x, a.x_size, a.channels, top * a.x_size[2] + left, tiling.inputs[0], columns
            )

    def multiply(
        a: Any, products: Pointer, panel: Pointer, count: Value, channels: Value, fresh: Value
    ) -> None:
        (plane, step), tiles = a.spectra_steps, (count + rows - 1) // rows
        for point in loop(tiling.points):
            weights = panel + point * a.channels * width
            ahead = PanelPrefetcher(weights + a.channels * width, width, tiles, lines=2)
            for some in row_tiles(count, rows):
                Wishes(a).fetch()
                tile = Tile(len(some), tiling.vectors)
                spectra = [a.spectra + point * plane + at * step for at in some]
                tile.add_products(spectra, weights, channels, ahead)
                targets = [
                    products + tiling.product_offset(at) + point * target.lanes for at in some
                ]
                tile.accumulate(targets, tiling.points * target.lanes, fresh)

    def convolve_block(a: Any, task: Value) -> None:
        block, split = block_and_split(a, task)
        first, count = share(a.tiles, block, a.blocks)
        first_panel, panels = share(a.panels, split, a.splits)
        survey, rounds = (
            Survey(a.tally, a.sample_rate),
            panels * ((a.channels - 1) // a.channel_block + 1),
        )
        with Wishes(a).renew(rounds * tiling.points * ((count + rows - 1) // rows)):
            wish_images(a, first, count)
        for c in loop(0, a.channels, a.channel_block):
            channels = minimum(a.channels - c, a.channel_block)
            for run in runs(first, count, a.grid):
                tiling.read(a, run, c, channels, survey)
            for at in loop(panels):
                panel, products = first_panel + at, a.products + at * a.products_step
                weights = a.packed + (panel * tiling.points * a.channels + c) * width
                outlined(multiply, a, products, weights, count, channels, c == 0)
                with when(c + channels == a.channels):
                    for run in runs(first, count, a.grid):
                        tiling.write(a, run, products, panel * width)
        survey.report(split == 0, a.blocks * a.splits, overlaps, a.unfit)

    @staged
    def convolve(a: Any, task: Value) -> None:
        for hopeless in branch(a.unfit_weights[0] != 0):
            if hopeless:
                a.unfit[0] = 1
            else:
                convolve_block(a, task)

    return lambda a, task, thread: convolve(a, task)

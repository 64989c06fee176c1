"""Transforms a block of tiles, multiplies it by panels of weights and transforms it back.

Fused, a task does all that with packed weights. In the multi-pass form, tasks without panels first
fill spectra that all share, and the others then transform their weights as they go. Both forms are
one kernel, since a layer changes between them with the size of its input.
"""

from typing import Any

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
    select,
    staged,
    when,
)
from kernelry.simd.panels import block_and_split, share
from kernelry.simd.prefetch import PanelPrefetcher, Wishes
from kernelry.simd.survey import Survey
from kernelry_winograd.tiles import Span, Spectra, Tiles
from kernelry_winograd.weights_kernel import gather_taps, transform_point, wish_taps


def forward_kernel(
    target: Target, *, rows: int, vectors: int, activation: str | None, **options: Any
) -> KernelFunction:
    tiles, lanes = Tiles(target.lanes, **options), target.lanes
    width = vectors * lanes
    tile_step = (vectors * tiles.points + 1) * lanes  # The spare vector spreads the cache sets.

    def transform_weights(a: Any, point: Value, depth: Value) -> None:
        for at, total in transform_point(a, tiles.taps, point, depth):
            (a.packed + at).store(total)

    def multiply(
        a: Any,
        products: Pointer,
        spectra: Pointer,
        panel: Pointer,
        count: Value,
        depth: Value,
        fresh: Value,
    ) -> None:
        (plane, step), multipass = a.spectra_steps, a.multipass != 0
        for point in loop(tiles.points):
            with when(multipass):
                outlined(transform_weights, a, point, depth)
            inputs, weights = spectra + point * plane, panel + point * a.weights_step
            # Of the two factors, fetch the one that comes from afar.
            following = (inputs + plane).where(multipass, weights + a.weights_step)
            ahead = PanelPrefetcher(
                following, select(multipass, count, width), (count + rows - 1) // rows, lines=2
            )
            for start in loop(0, depth, a.run):
                for some in row_tiles(count, rows):
                    Wishes(a).fetch()
                    tile, run = Tile(len(some), vectors), minimum(depth - start, a.run)
                    own = [inputs + at * step + start for at in some]
                    tile.add_products(own, weights + start * width, run, ahead)
                    targets = [products + at * tile_step + point * lanes for at in some]
                    tile.accumulate(targets, tiles.points * lanes, fresh & (start == 0))

    def wish_images(a: Any, own: Span, group: Value, calls: Value) -> None:
        """The transforms would wait for memory; the products have time to spare for it."""
        following = own[0] + own[1]
        with Wishes(a).renew(calls):
            tiles.wish_outputs(a, own, a.y, (group * a.filters, a.filters))
            count = minimum(own[1], a.all_tiles - following)
            tiles.wish_inputs(a, (following, count), (group * a.channels, a.channels))

    def convolve_block(a: Any, task: Value) -> None:
        block, rest = block_and_split(a, task)
        group, split = divmod(rest, a.splits)
        first, count = share(a.tiles, block, a.blocks)
        first_panel, panels = share(a.busy_panels, split, a.splits)
        own, multipass = (a.first_tile + first, count), a.multipass != 0
        reads = ~multipass | (panels == 0)
        counts = select(reads, split, own[0]) == 0  # Others see the same inputs, or weights.
        survey = Survey(a.tally, a.sample_rate)
        survey.count_only_if(counts)
        blocks, calls = (
            (a.channels - 1) // a.channel_block + 1,
            tiles.points * ((count - 1) // rows + 1),
        )
        with when(~multipass):
            wish_images(a, own, group, calls * panels * ((a.channels * a.pieces - 1) // a.run + 1))
        for part in loop(blocks):
            c = part * a.channel_block
            channels = minimum(a.channels - c, a.channel_block)
            shared = (group * blocks + part) * tiles.points * a.spectra_steps[0]
            spectra = a.spectra + select(multipass, shared + first * a.spectra_steps[1], 0)
            with when(reads):
                some = group * a.channels + c, channels
                tiles.read_inputs(a, own, some, Spectra(spectra, *a.spectra_steps), survey)
            for at in loop(panels):
                panel, k = group * a.panels + first_panel + at, (first_panel + at) * width
                with when(multipass):
                    gather_taps(a, panel, c, channels, survey)
                    with Wishes(a).renew(calls):
                        last = part == blocks - 1
                        following = select(last, panel + 1, panel), select(last, 0, c + channels)
                        wish_taps(a, *following, a.channel_block)
                packed = (panel * tiles.points * a.channels + c) * a.pieces * width
                weights = a.packed + select(multipass, 0, packed)
                products, depth = a.products + at * a.products_step, channels * a.pieces
                outlined(multiply, a, products, spectra, weights, count, depth, c == 0)
                with when(part == blocks - 1):
                    filters = group * a.filters + k, minimum(a.filters - k, width)
                    tiles.write_outputs(a, own, filters, products, tile_step, activation)
        survey.report(counts, a.reports, select(reads, a.repeats, 1), a.unfit)

    @staged
    def convolve(a: Any, task: Value) -> None:
        for hopeless in branch(a.unfit_before[0] != 0):
            if hopeless:
                a.unfit[0] = 1
            else:
                convolve_block(a, task)

    return lambda a, task, thread: convolve(a, task)

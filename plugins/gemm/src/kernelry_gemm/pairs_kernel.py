"""The weight gradient in bfloat16, on instructions that multiply two pixels at once.

It takes the panels of `unfolding_kernel`, and makes words of the values of neighbouring pixels.
"""

import functools
import pkgutil
from collections.abc import Callable
from typing import Any

from kernelry.runtime.target import Target
from kernelry.simd import (
    KernelFunction,
    Pointer,
    Tile,
    Value,
    branch,
    lane_masks,
    loop,
    minimum,
    outlined,
    row_tiles,
    staged,
    when,
)
from kernelry.simd.forecast import Forecast
from kernelry.simd.images import Images
from kernelry.simd.matrix import HARDWARE, SIDE, MatrixTile, MatrixUnit
from kernelry.simd.memory import zeros
from kernelry.simd.transpose import transpose
from kernelry.simd.weight_gradient import Block, pieces
from kernelry_gemm.weights_kernel import Pack, settle

_PAIRS_PER_FETCH = 2  # on the matrix unit
_FILTER_VECTORS = 2  # of dy at a time: a cache line of each pixel


def _pair_filters(a: Any, first_filter: Value, filters: Value, first: Value, count: Value) -> None:
    """Fill `a.pairs` with a row of words for each filter, and with zeros after the pixels."""
    values, lanes = a.panel.view("float32"), a.pairs.lanes
    width, padded = _FILTER_VECTORS * lanes, (count + 2 * SIDE - 1) & -2 * SIDE
    for k in loop(0, filters, width):
        dy = Images(a.dy, a.dy_steps, first_filter + k)
        dy.pack(values, first, count, filters - k, _FILTER_VECTORS)
        for at in loop(count * width, padded * width, lanes):
            (values + at).store(zeros())
        for lane in loop(0, minimum(filters - k, width), lanes):
            for pair in loop(0, padded // 2, lanes):
                rows = (values + 2 * pair * width + lane).view("int32").load_all(2 * lanes, width)
                words = [low >> 16 & 0xFFFF | high for low, high in zip(rows[::2], rows[1::2])]
                (a.pairs + (k + lane) * a.pair_pitch + pair).store_all(
                    transpose(words), a.pair_pitch
                )


def _pair_panel(a: Any, count: Value, pairs: Value, vectors: int) -> None:
    """Interleave each two rows of `a.panel`, with zeros after the first `count`."""
    panel, lanes = a.panel.view("int16"), a.pairs.lanes
    width, order = vectors * lanes, [at // 2 + at % 2 * lanes for at in range(2 * lanes)]
    for at in loop(count * width, 2 * pairs * width, lanes):
        (panel + at).store(zeros().to("int16"))
    for at in loop(0, 2 * pairs * width, 2 * width):
        rows = [(panel + at + j * lanes).load(lanes=lanes) for j in range(2 * vectors)]
        (panel + at).store_all(
            [low.shuffle(order, high) for low, high in zip(rows, rows[vectors:])]
        )


def _add_block(
    a: Any,
    task: Value,
    pack: Pack,
    foresee: Pack,
    multiply: Callable[..., None],
    vectors: int,
    side: int,
    step_size: int,
) -> None:
    block, width = Block(a, task), vectors * a.pairs.lanes
    first_filter = block.group * a.filters + block.row

    def foresee_dy(first: Value, count: Value) -> None:
        Images(a.dy, a.dy_steps, first_filter).foresee(Forecast(a), first, count, block.rows)

    for piece in pieces(
        a, block, width, foresee_dy, functools.partial(foresee, a, block.group), step_size
    ):
        with when(piece.panel == 0):
            outlined(_pair_filters, a, first_filter, block.rows, piece.pixel, piece.pixels)
        outlined(pack, a, block.group, piece.pixel, piece.pixels, piece.column, piece.columns)
        pairs = (piece.pixels + 2 * side - 1) // (2 * side) * side
        _pair_panel(a, piece.pixels, pairs, vectors)
        waiting = a.waiting + piece.panel * a.waiting_step
        dw = block.part + first_filter * a.columns + piece.column
        sizes = block.rows, pairs, piece.columns, piece.first, piece.last
        outlined(multiply, a, waiting, dw, *sizes)


def _dot_loops(
    target: Target, pack: Pack, foresee: Pack, *, height: int, vectors: int
) -> KernelFunction:
    width = vectors * target.lanes

    def multiply(a: Any, waiting: Pointer, dw: Pointer, *sizes: Value) -> None:
        rows, pairs, columns, first, last = sizes
        for some in row_tiles(rows, height):
            tile = Tile(len(some), vectors, "bfloat16")
            targets = [dw + at * a.columns for at in some]
            with when(last):
                tile.expect(targets)
            filters = [a.pairs + at * a.pair_pitch for at in some]
            tile.add_products(filters, a.panel.view("int32"), pairs, Forecast(a).ahead(pairs))
            settle(tile, [waiting + at * width for at in some], targets, columns, first, last)

    @staged
    def add_block(a: Any, task: Value) -> None:
        _add_block(a, task, pack, foresee, multiply, vectors, 1, 2 * height)

    return lambda a, task, thread: add_block(a, task)


def _matrix_loops(
    target: Target, pack: Pack, foresee: Pack, *, unit: MatrixUnit, vectors: int
) -> KernelFunction:
    width = vectors * target.lanes

    def multiply(a: Any, waiting: Pointer, dw: Pointer, *sizes: Value) -> None:
        rows, pairs, columns, first, last = sizes
        for row in loop(0, rows, 2 * SIDE):
            sums = waiting.where(first & last, waiting + row * width)
            ahead = Forecast(a).ahead(pairs // _PAIRS_PER_FETCH)

            def meanwhile(k: Value) -> None:
                for step in range(SIDE // _PAIRS_PER_FETCH):
                    ahead(k // _PAIRS_PER_FETCH + step)

            for tall in branch(rows - row > SIDE):
                tile = MatrixTile(unit, "bfloat16", 2 if tall else 1, width // SIDE)
                for fresh in branch(first):
                    tile.clear() if fresh else tile.load(sums, width)
                filters = a.pairs + row * a.pair_pitch
                tile.add_products(
                    filters, a.pair_pitch, a.panel.view("int32"), width, pairs, meanwhile
                )
                tile.store(sums, width)
            with when(last):
                for masks in lane_masks(columns, vectors):
                    for at in loop(minimum(rows - row, 2 * SIDE)):
                        place = dw + (row + at) * a.columns
                        (place + 2 * SIDE * a.columns).prefetch(2)
                        for j, total in enumerate((sums + at * width).load_all(vectors)):
                            (place + j * target.lanes).store(total, masks[j])

    @staged
    def add_block(a: Any, task: Value) -> None:
        with unit.claimed():
            _add_block(a, task, pack, foresee, multiply, vectors, SIDE, 4 * SIDE * _PAIRS_PER_FETCH)

    return lambda a, task, thread: add_block(a, task)


def dot_kernel(target: Target, *, packing: str, **options: Any) -> KernelFunction:
    """`packing` names the factory of `unfolding_kernel` that suits the layouts."""
    return pkgutil.resolve_name(packing)(target, loops=_dot_loops, **options)


def matrix_kernel(
    target: Target, *, packing: str, unit: MatrixUnit = HARDWARE, **options: Any
) -> KernelFunction:
    return pkgutil.resolve_name(packing)(target, loops=_matrix_loops, unit=unit, **options)

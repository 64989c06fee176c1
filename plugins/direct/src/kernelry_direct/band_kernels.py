"""The kernels that first copy a band of the input, with its padding."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from kernelry.runtime.target import Target
from kernelry.simd import (
    KernelFunction,
    Pointer,
    Tile,
    Value,
    loop,
    minimum,
    row_tiles,
    staged,
)
from kernelry.simd.epilogue import finished
from kernelry.simd.memory import lanes_below
from kernelry.simd.panels import block_and_split, depth_blocks, multiply_panels
from kernelry.simd.windows import copy_padded, input_position, input_row


class Band(NamedTuple):
    """Where a band lies in the output."""

    plane: Value
    row: Value
    column: Value
    rows: Value
    columns: Value
    pixel: Value


def _find_band(a: Any, number: Value) -> tuple[Value, Band]:
    """How many whole grids come before the band of that number, and the band."""
    line, across = divmod(number, a.grid[2])
    sheet, down = divmod(line, a.grid[1])
    grids, plane = divmod(sheet, a.grid[0])
    row, column = down * a.band[0], across * a.band[1]
    rows, columns = minimum(a.y_size[1] - row, a.band[0]), minimum(a.y_size[2] - column, a.band[1])
    pixel = (plane * a.y_size[1] + row) * a.y_size[2] + column
    return grids, Band(plane, row, column, rows, columns, pixel)


def stem_kernel(target: Target, **tile: Any) -> KernelFunction:
    @staged
    def convolve(a: Any, task: Value) -> None:
        block, split = block_and_split(a, task)
        image, band = _find_band(a, block)
        height, pitch = a.padded_size
        top, left = input_position(a, 1, band.row, 0), input_position(a, 2, band.column, 0)
        for i in loop(a.window[0]):
            for j in loop(height):
                row, width = input_row(a, input_position(a, 0, band.plane, i), top + j)
                source = a.x + (image * a.x_pixels + row) * a.channels
                copy = a.padded + (i * height + j) * pitch
                copy_padded(copy, source, left * a.channels, 1, width * a.channels, pitch)

        def locate(_: Value, pixels: Sequence[Value]) -> list[Pointer]:
            return [a.padded + a.pixel_offsets[at] for at in pixels]

        first = image * a.y_pixels + band.pixel
        multiply_panels(
            a, locate, first, band.rows * band.columns, split, offsets=a.offsets, **tile
        )

    return lambda a, task, thread: convolve(a, task)


def _copy_phases(a: Any, x: Pointer, band: Band, stride: int) -> None:
    height, pitch = a.padded_size
    for c in loop(a.channels):
        for i in loop(a.window[0]):
            plane = input_position(a, 0, band.plane, i)
            for phase in loop(a.phase_count):
                top = input_position(a, 1, band.row, 0) + a.phases[2 * phase]
                left = input_position(a, 2, band.column, 0) + a.phases[2 * phase + 1]
                copy = a.padded + ((c * a.window[0] + i) * a.phase_count + phase) * height * pitch
                for j in loop(height):
                    row, width = input_row(a, plane, top + j * a.stride[1])
                    source = x + c * a.x_pixels + row
                    copy_padded(copy + j * pitch, source, left, a.stride[2], width, pitch, stride)


def _write_sums(
    a: Any, y: Pointer, sums: Pointer, bias: Value, band: Band, activation: str | None
) -> None:
    """Leave out the sums that fell on the padding between rows."""
    for row in loop(band.rows):
        for at in loop(0, band.columns, y.lanes):
            total = (sums + row * a.padded_size[1] + at).load() + bias
            place, mask = y + row * a.y_size[2] + at, lanes_below(band.columns - at)
            place.store(finished(a, total, place, mask, activation), mask)


def planar_kernel(
    target: Target, *, rows: int, vectors: int, stride: int, activation: str | None
) -> KernelFunction:
    width = vectors * target.lanes

    def sum_filters(a: Any, k: Value, some: list[Value], length: Value) -> None:
        weights = [a.w + (k + at) * a.run for at in some]
        for start in loop(0, length, width):
            for block in depth_blocks(a):
                tile = Tile(len(some), vectors)
                for at in loop(block.start, block.start + block.run):
                    tile.add_product(
                        [row + at for row in weights], a.padded + start + a.offsets[at]
                    )
                targets = [a.sums + at * a.length + start for at in range(len(some))]
                tile.accumulate(targets, target.lanes, block.first)

    @staged
    def convolve(a: Any, task: Value) -> None:
        share, band = _find_band(a, task)
        first = share * a.sheets_per_task  # A sheet is one group of one image.
        for sheet in loop(first, minimum(first + a.sheets_per_task, a.batch * a.groups)):
            _copy_phases(a, a.x + sheet * a.channels * a.x_pixels, band, stride)
            for some in row_tiles(a.filters, rows):
                length = (band.rows - 1) * a.padded_size[1] + band.columns
                sum_filters(a, sheet % a.groups * a.filters, some, length)
                for at in loop(some[-1] - some[0] + 1):
                    y = a.y + (sheet * a.filters + some[0] + at) * a.y_pixels + band.pixel
                    bias = a.bias[sheet % a.groups * a.filters + some[0] + at]
                    _write_sums(a, y, a.sums + at * a.length, bias, band, activation)

    return lambda a, task, thread: convolve(a, task)

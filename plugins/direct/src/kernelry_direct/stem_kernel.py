"""The stem's kernel, which first copies a band of the input with its padding."""

from collections.abc import Sequence
from typing import Any

from kernelry.runtime.target import Target
from kernelry.simd import KernelFunction, Pointer, Value, loop, staged
from kernelry.simd.panels import block_and_split, multiply_panels
from kernelry.simd.windows import copy_padded, input_position, input_row
from kernelry_direct.bands_kernel import Band


def stem_kernel(target: Target, **tile: Any) -> KernelFunction:
    @staged
    def convolve(a: Any, task: Value) -> None:
        block, split = block_and_split(a, task)
        line, across = divmod(block, a.grid[2])
        sheet, down = divmod(line, a.grid[1])
        image, plane = divmod(sheet, a.grid[0])
        band = Band.at(a, plane, down, across)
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

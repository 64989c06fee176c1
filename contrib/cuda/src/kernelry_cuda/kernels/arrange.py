"""Brings images and filters into the order in which tensor cores are fed."""

# Triton reads annotations as types of its own.
# mypy: allow-untyped-defs, disable-error-code="annotation-unchecked"

import triton
import triton.language as tl

from kernelry_cuda.kernels.common import await_inputs, block_index, divide, locate, split


@triton.jit
def arrange(
    target, source,
    rows, pixels, groups, channels, vectors, pitch_vectors, column_tiles,
    ROWS: tl.constexpr, COLUMNS: tl.constexpr, VECTOR: tl.constexpr, RUN: tl.constexpr,
    SPLIT: tl.constexpr, WIDE: tl.constexpr, EARLY: tl.constexpr,
):  # fmt: skip
    """Copy to channels last, padding each group's channels with zeros to so many vectors.

    A row is a pixel of an image, or a tap of a filter. The pitch leads from one of those to the
    next. With `SPLIT`, its first half takes the high parts, and its second the low ones.
    """
    row_tile, column_tile = divide(block_index(0, WIDE), column_tiles)
    row = row_tile * ROWS + tl.arange(0, ROWS)
    column = column_tile * COLUMNS + tl.arange(0, COLUMNS)
    columns = groups * vectors[0] * VECTOR
    group, vector = divide(column // VECTOR, vectors)
    channel = vector * VECTOR + column % VECTOR
    real = (channel < channels) & (column < columns)
    at, exists = locate(row, group * channels + channel, rows, groups * channels, pixels, RUN)

    await_inputs(EARLY)
    values = tl.load(source + at, exists & real[None, :], 0.0)
    item, pixel = divide(row, pixels)
    at = (item * pitch_vectors * VECTOR + pixel * columns)[:, None] + column[None, :]
    inside = (row < rows)[:, None] & (column < columns)[None, :]
    if SPLIT:
        values, low = split(values)
        tl.store(target + at + pitch_vectors // 2 * VECTOR, low, inside)
    tl.store(target + at, values, inside)

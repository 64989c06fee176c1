"""Convolution as a matrix product whose left operand is gathered from the image as it is needed.

A row is an output pixel, a column is a filter, and the sum runs over taps and, within each, over
channels. Counts come as multiples of a constant, which tells the compiler how wide a load may be.
"""

# Triton reads annotations as types of its own.
# mypy: allow-untyped-defs, disable-error-code="annotation-unchecked"

import triton
import triton.language as tl

from kernelry_cuda.kernels.activations import activate
from kernelry_cuda.kernels.common import await_inputs, block_index, divide, locate, split


@triton.jit
def _corners(row, real, x_size, y_size, stride, before):
    """Where each row's window starts: as a pixel of x, and along each axis from the last one."""
    corner, pitch, starts = 0, 1, ()
    for axis in tl.static_range(len(x_size)):
        row, position = divide(row, y_size[axis])
        start = position * stride[axis] - before[axis]
        corner, pitch = corner + start * pitch, pitch * x_size[axis]
        starts += (tl.where(real, start, x_size[axis]),)  # Rows that overhang see only padding.
    return corner + row * pitch, starts


@triton.jit
def _within(position, size):
    """Without a sign, one comparison tests both ends."""
    unsigned: tl.constexpr = tl.uint64 if position.dtype == tl.int64 else tl.uint32
    return position.to(unsigned) < size.to(unsigned)


@triton.jit
def _reach(tap, starts, inside, x_size, dilation, WINDOW: tl.constexpr, PADDED: tl.constexpr):
    """How many pixels from its corner a tap lies, and for which rows that is within the image."""
    distance, pitch = 0, 1
    for axis in tl.static_range(len(x_size)):
        shift = tap % WINDOW[axis] * dilation[axis]
        if PADDED:
            inside = inside & _within(starts[axis][:, None] + shift[None, :], x_size[axis])
        tap, distance, pitch = tap // WINDOW[axis], distance + shift * pitch, pitch * x_size[axis]
    return distance, inside


@triton.jit
def _finish(
    y, total, bias, residual, row, column, real, rows, columns, pixels,
    ACTIVATION: tl.constexpr, RUN: tl.constexpr,
):  # fmt: skip
    if bias is not None:
        total += tl.load(bias + column, real).to(tl.float32)[None, :]
    at, exists = locate(row, column, rows, columns, pixels, RUN)
    if residual is not None:
        total += tl.load(residual + at, exists & real[None, :]).to(tl.float32)
    tl.store(y + at, activate(total, ACTIVATION).to(y.dtype.element_ty), exists & real[None, :])


@triton.jit
def multiply(
    y, x, w, bias, residual,
    rows, pixels, groups, column_tiles, filter_vectors, vectors, w_vectors, taps, steps,
    x_size, y_size, stride, dilation, before,
    WINDOW: tl.constexpr, PADDED: tl.constexpr, OVERHANG: tl.constexpr,
    ROWS: tl.constexpr, COLUMNS: tl.constexpr, DEPTH: tl.constexpr,
    VECTOR: tl.constexpr, FILTER_VECTOR: tl.constexpr,
    ACTIVATION: tl.constexpr, RUN: tl.constexpr, WIDE: tl.constexpr, EARLY: tl.constexpr,
):  # fmt: skip
    """One tile of y, from x and w with channels last. Axes are listed from the last one.

    Along the grid's second axis, each block sums its own `steps` into its own copy of y.
    """
    rest, column_tile = divide(block_index(0, WIDE), column_tiles)
    row_tile, group = divide(rest, groups)
    part = block_index(1, WIDE)
    channels, filters = vectors[0] * VECTOR, filter_vectors * FILTER_VECTOR
    depth, pixel_pitch = taps * channels, groups[0] * channels
    row = row_tile * ROWS + tl.arange(0, ROWS)
    column = column_tile * COLUMNS + tl.arange(0, COLUMNS)

    corner, starts = _corners(row, row < rows, x_size, y_size, stride, before)
    x_rows = corner * pixel_pitch + group * channels
    w_columns = (group * filters + column) * w_vectors * VECTOR
    lane = tl.arange(0, DEPTH)

    await_inputs(EARLY)
    total = tl.zeros((ROWS, COLUMNS), tl.float32)
    for step in range(part * steps, tl.minimum((part + 1) * steps, tl.cdiv(depth, DEPTH))):
        term = step * DEPTH + lane
        if VECTOR == DEPTH:  # The whole step lies within one tap.
            tap, _ = divide(step + tl.zeros((1,), tl.int32), vectors)
            real = tl.full((DEPTH,), True, tl.int1)
        else:
            tap, _ = divide(term // VECTOR, vectors)
            real = term < depth
        # Each mask costs instructions in every step, so only those that are needed are there.
        x_real = real[None, :] if PADDED else real[None, :] & (row < rows)[:, None]
        w_real = real[:, None] & (column < filters)[None, :] if OVERHANG else real[:, None]
        distance, inside = _reach(tap, starts, x_real, x_size, dilation, WINDOW, PADDED)
        # Adding these to ready pointers would take fewer instructions, and is 4 % slower.
        x_terms = distance * pixel_pitch - tap * channels + term
        a = tl.load(x + (x_rows[:, None] + x_terms[None, :]), inside, 0.0)
        w_at = w + (term[:, None] + w_columns[None, :])
        b = tl.load(w_at, w_real, 0.0)
        if x.dtype.element_ty == tl.float32:
            b_low = tl.load(w_at + w_vectors // 2 * VECTOR, w_real, 0.0)
            high, low = split(a)
            some = tl.dot(low, b, input_precision="tf32")
            some = tl.dot(high, b_low, some, "tf32")
            # Tensor cores round their sums towards zero, which would drift over a long one.
            total += tl.dot(high, b, some, "tf32")
        else:
            total = tl.dot(a, b, total)

    columns = groups[0] * filters
    _finish(
        y + part * rows * columns, total, bias, residual, row, group * filters + column,
        column < filters, rows, columns, pixels, ACTIVATION, RUN,
    )  # fmt: skip


@triton.jit
def add_parts(
    y, sums, bias, residual,
    parts, rows, pixels, column_tiles, column_vectors,
    ROWS: tl.constexpr, COLUMNS: tl.constexpr, VECTOR: tl.constexpr,
    ACTIVATION: tl.constexpr, RUN: tl.constexpr, WIDE: tl.constexpr, EARLY: tl.constexpr,
):  # fmt: skip
    """Finish a sum that `multiply` did in parts. The order is fixed, and so are the bits."""
    row_tile, column_tile = divide(block_index(0, WIDE), column_tiles)
    row = row_tile * ROWS + tl.arange(0, ROWS)
    column = column_tile * COLUMNS + tl.arange(0, COLUMNS)
    columns = column_vectors * VECTOR
    at = (row * columns)[:, None] + column[None, :]
    inside = (row < rows)[:, None] & (column < columns)[None, :]

    await_inputs(EARLY)
    total = tl.zeros((ROWS, COLUMNS), tl.float32)
    for first in range(0, parts, 8):
        for ahead in tl.static_range(8):  # So many loads are under way at once.
            part = first + ahead
            total += tl.load(sums + part * rows * columns + at, inside & (part < parts), 0.0)
    _finish(
        y, total, bias, residual, row, column, column < columns, rows, columns, pixels,
        ACTIVATION, RUN,
    )  # fmt: skip

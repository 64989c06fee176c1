"""Pieces that all kernels share."""

# Triton reads annotations as types of its own.
# mypy: allow-untyped-defs, disable-error-code="annotation-unchecked"

import triton
import triton.language as tl
from triton.language.extra.cuda import gdc_wait


@triton.jit
def block_index(axis: tl.constexpr, WIDE: tl.constexpr):
    return tl.program_id(axis).to(tl.int64 if WIDE else tl.int32)


@triton.jit
def await_inputs(EARLY: tl.constexpr):
    """A kernel that was launched early must not touch memory until the one before has ended."""
    if EARLY:
        gdc_wait()


@triton.jit
def divide(number, divisor):
    """Quotient and remainder of a number that is not negative, by a `launch.divisor`."""
    if number.dtype == tl.int64:
        quotient = number // divisor[0]
    else:
        product = number.to(tl.uint32).to(tl.uint64) * divisor[1].to(tl.uint32).to(tl.uint64)
        quotient = (product >> (divisor[2] & 63).to(tl.uint64)).to(tl.int32)
    return quotient, number - quotient * divisor[0]


@triton.jit
def locate(row, column, rows, columns, pixels, RUN: tl.constexpr):
    """Where a tile lies in dense images, and which of its rows exist.

    A row is a pixel of the batch, and a column is a channel. `RUN` is None for channels last;
    else it divides the pixels of an image, so that as many can be moved at once.
    """
    if RUN is None:
        return (row * columns)[:, None] + column[None, :], (row < rows)[:, None]
    else:
        image, pixel = divide(row, pixels)
        along = tl.multiple_of(image * columns * pixels[0] + pixel, RUN)
        # Unaligned runs of two are still moved singly, but neighbouring threads now take rows.
        along = tl.max_contiguous(along, 2 if RUN == 1 else RUN)
        across = tl.multiple_of(column * pixels[0], RUN)
        return along[:, None] + across[None, :], tl.max_constancy(row < rows, RUN)[:, None]


@triton.jit
def split(values):
    """float32 as the sum of a high and a low part, each of which a TF32 product can take.

    The high part is finite and both have the value's sign. So of the three partial products none
    is 0 * inf and no two are opposite infinities, unless the whole product is NaN.
    """
    # Not global: Triton's cache key would then depend on which kernel was compiled first.
    largest: tl.constexpr = 3.4028234663852886e38
    finite = tl.clamp(values, -largest, largest)
    high = (finite.to(tl.int32, bitcast=True) & -(1 << 13)).to(tl.float32, bitcast=True)
    return high, values - high

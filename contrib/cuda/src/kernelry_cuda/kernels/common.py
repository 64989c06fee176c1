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
def offsets(row, column, columns, pixels, CHANNELS_LAST: tl.constexpr):
    """Where a tile lies in dense images. A row is a pixel of the batch, a column is a channel."""
    if CHANNELS_LAST:
        at = (row * columns)[:, None] + column[None, :]
    else:  # Triton sees no order in these, and then lets neighbouring threads take rows.
        image, pixel = divide(row, pixels)
        at = (image * columns * pixels[0] + pixel)[:, None] + (column * pixels[0])[None, :]
    return at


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

"""The bits of 16-bit floats, for conversions that the processor lacks or gets wrong.

All round to nearest, ties to even, and keep subnormals.
"""

from kernelry.simd.values import Value, minimum, select

_REBIAS = (127 - 15) << 23  # between the exponents of float32 and float16
_SPARE = (1 << 40) - 1  # the bits of a float64 beyond those of a float16 and two more


def for_rounding(value: Value) -> Value:
    """A float32 that rounds to the same 16 bits. The nearest one might be a tie that it is not."""
    if value.dtype == "float64":
        bits = value.view("int64")
        value = ((bits | ((bits & _SPARE) + _SPARE)) & ~_SPARE).view("float64")
    return value.to("float32")


def _shortened(bits: Value, count: int) -> Value:
    return (bits + ((1 << count - 1) - 1) + ((bits >> count) & 1)) >> count


def bfloat16_bits(value: Value) -> Value:
    value = for_rounding(value)
    return select(value != value, 0x7FC0, _shortened(value.view("int32"), 16)).to("int16")


def float16_bits(value: Value) -> Value:
    size = abs(value := for_rounding(value))
    subnormal = (size + 0.5).view("int32") & 0x7FF  # The sum's last place is float16's smallest.
    normal = minimum(_shortened(size.view("int32") - _REBIAS, 13), 0x7C00)
    bits = select(size != size, 0x7E00, select(size < 2.0**-14, subnormal, normal))
    return (bits | ((value.view("int32") >> 16) & 0x8000)).to("int16")


def from_float16_bits(bits: Value) -> Value:
    size, sign = bits.to("int32") & 0x7FFF, (bits.to("int32") >> 15) << 31
    normal = (size << 13) + _REBIAS + select(size >= 0x7C00, size.like(_REBIAS), 0)
    subnormal = (size.to("float32") * 2.0**-24).view("int32")
    return (select(size < 0x400, subnormal, normal) | sign).view("float32")

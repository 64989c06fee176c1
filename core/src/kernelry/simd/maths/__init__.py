"""Maths on scalars and vectors of float32 or float64, good to a few units in the last place.

Infinities, NaN and the sign of zero are treated as in C. Subnormal arguments count at their
value, unless the step flushes them; a result that would be subnormal may be zero.
"""

from kernelry.simd.maths.exponentials import (
    exp,
    exp_of_negative,
    expm1,
    expm1_of_negative,
    sigmoid,
    sigmoid_denominator,
    tanh,
)
from kernelry.simd.maths.floats import clamp, round_to_even, sqrt
from kernelry.simd.maths.gaussian import erf, erf_slope, normal_density, normal_tail
from kernelry.simd.maths.logarithms import log, log1p, log1p_of_fraction, power
from kernelry.simd.maths.polynomials import for_results_in

__all__ = [
    "clamp",
    "erf",
    "erf_slope",
    "exp",
    "exp_of_negative",
    "expm1",
    "expm1_of_negative",
    "for_results_in",
    "log",
    "log1p",
    "log1p_of_fraction",
    "normal_density",
    "normal_tail",
    "power",
    "round_to_even",
    "sigmoid",
    "sigmoid_denominator",
    "sqrt",
    "tanh",
]

"""Kernels for operators that take statistics along axes. `planning.groups` plans their steps.

An operator is written as `Formulas`, and `grouped` or `grouped_or_rows` supplies the loops.
"""

from kernelry.simd.groups.folds import (
    MAX,
    MIN,
    PRODUCT,
    SUM,
    WIDE_SUM,
    Fold,
    Formulas,
    Pass,
    Scope,
    least_trusted,
    narrow,
)
from kernelry.simd.groups.phases import grouped
from kernelry.simd.groups.revisions import Group
from kernelry.simd.groups.short_rows import grouped_or_rows

__all__ = [
    "MAX",
    "MIN",
    "PRODUCT",
    "SUM",
    "WIDE_SUM",
    "Fold",
    "Formulas",
    "Group",
    "Pass",
    "Scope",
    "grouped",
    "grouped_or_rows",
    "least_trusted",
    "narrow",
]

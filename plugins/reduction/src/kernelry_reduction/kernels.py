"""The formulas of reductions. `kernelry.simd.groups` and `kernelry.simd.rows` supply the loops."""

import attrs

from kernelry.simd import Value, maximum, select
from kernelry.simd.folds import MAX, MIN, PRODUCT, SUM, Formulas, Pass, Scope, narrow
from kernelry.simd.maths import power, sqrt
from kernelry.simd.rows import grouped_or_rows

Results = dict[str, Value]

# Every factor adds a rounding error, in whatever order, so a long product needs float64 throughout.
_FOLDS = {"max": MAX, "min": MIN, "prod": attrs.evolve(PRODUCT, wide_terms=True)}


@grouped_or_rows
def total() -> Formulas:
    return Formulas(Pass(lambda v: {"sum": v.x}, {"sum": SUM}, lambda g: {"y": g.sum * g.factor}))


@grouped_or_rows
def extreme_or_product(kind: str) -> Formulas:
    def terms(v: Scope) -> Results:
        return {"total": v.x.to(_FOLDS[kind].term_dtype)}

    return Formulas(Pass(terms, {"total": _FOLDS[kind]}, lambda group: {"y": group.total}))


@grouped_or_rows
def norm(p: int | None) -> Formulas:
    """With None, p is known only at run time."""

    def terms(v: Scope) -> Results:
        return {"sum": v.x * v.x if p == 2 else abs(v.x) if p else power(abs(v.x), narrow(v.p))}

    def conclude(group: Scope) -> Results:
        total = maximum(group.sum + group.offset, group.floor)
        if p == 2:
            return {"y": select(group.root == 1, total, sqrt(total))}
        return {"y": total if p else power(total, group.root)}

    return Formulas(Pass(terms, {"sum": SUM}, conclude))


@grouped_or_rows
def prelu_backward() -> Formulas:
    def each(v: Scope) -> Results:
        rising = v.x > 0
        return {"dx": select(rising, v.dy, v.dy * v.leak), "sum": select(rising, 0, v.dy * v.x)}

    both = Pass(each, {"sum": SUM}, lambda group: {"dslope": group.sum})
    return Formulas(both, start=lambda group: {"leak": group.slope})

"""The formulas of reductions. `kernelry.simd.groups` supplies the loops."""

import math

import attrs

from kernelry.simd import Value, maximum, select
from kernelry.simd.groups import (
    MAX,
    MIN,
    PRODUCT,
    SUM,
    Formulas,
    Group,
    Pass,
    Scope,
    grouped_or_rows,
    least_trusted,
    narrow,
)
from kernelry.simd.maths import power, sqrt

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
    """With None, p is known only at run time. A norm may be in range where its powers are not."""

    def raised(x: Value, scope: Scope) -> Value:
        return x * x if p == 2 else abs(x) if p else power(abs(x), narrow(scope.p))

    def terms(v: Scope) -> Results:
        return {"sum": raised(v.x, v)}

    def conclude(group: Scope) -> Results:
        def with_eps(powers: Value, eps: Value) -> Value:
            return select(group.clamped != 0, maximum(powers, eps), powers + eps)

        def in_units_of_the_largest(one: Group) -> Results:
            unit = maximum(one.peak, group.eps_root)

            def share(x: Value) -> Value:
                return raised(narrow(x / unit), group).to("float64")

            return {"total": with_eps(one.sum(share), share(group.eps_root)), "unit": unit}

        total = with_eps(group.sum, group.eps)
        if p == 1:
            return {"y": total}
        small = total < group.count.to("float64") * least_trusted()
        doubtful = (small | (total == math.inf)) & (group.root < 1)
        found = {"total": total, "unit": total.like(1)}
        total, unit = group.neighbours.revise(doubtful, found, in_units_of_the_largest).values()
        root = select(group.root == 1, total, sqrt(total)) if p else power(total, group.root)
        return {"y": root * unit}

    return Formulas(Pass(terms, {"sum": SUM}, conclude))


@grouped_or_rows
def prelu_backward() -> Formulas:
    def each(v: Scope) -> Results:
        rising = v.x > 0
        return {"dx": select(rising, v.dy, v.dy * v.leak), "sum": select(rising, 0, v.dy * v.x)}

    both = Pass(each, {"sum": SUM}, lambda group: {"dslope": group.sum})
    return Formulas(both, start=lambda group: {"leak": group.slope})

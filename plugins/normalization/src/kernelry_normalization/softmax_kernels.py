"""The formulas of softmax. `kernelry.simd.groups` supplies the loops."""

import attrs

from kernelry.simd import Value, fma, maximum
from kernelry.simd.groups import MAX, SUM, Formulas, Pass, Scope, grouped_or_rows, narrow
from kernelry.simd.maths import exp, exp_of_negative, log

Results = dict[str, Value]

# This maximum may lose a NaN, which reaches the sum anyway.
_FIND_TOP = Pass(
    lambda v: {"most": v.x}, {"most": attrs.evolve(MAX, combine=maximum)}, lambda g: {"top": g.most}
)


def _weight(v: Scope) -> Value:
    return exp_of_negative(v.x - v.top)


@grouped_or_rows
def softmax(keep: str | None) -> Formulas:
    """`keep` names what holds the exponentials between two passes. With None, both compute them."""

    def weigh(v: Scope) -> Results:
        return dict.fromkeys(("sum", keep) if keep else ("sum",), _weight(v))

    return Formulas(
        _FIND_TOP,
        Pass(weigh, {"sum": SUM}, lambda row: {"share": 1 / narrow(row.sum)}),
        Pass(lambda v: {"y": (getattr(v, keep) if keep else _weight(v)) * v.share}),
    )


@grouped_or_rows
def log_softmax() -> Formulas:
    return Formulas(
        _FIND_TOP,
        Pass(lambda v: {"sum": _weight(v)}, {"sum": SUM}, lambda g: {"excess": log(narrow(g.sum))}),
        Pass(lambda v: {"y": v.x - v.top - v.excess}),  # A large top would swallow the excess.
    )


@grouped_or_rows
def backward(logarithmic: bool) -> Formulas:
    def terms(v: Scope) -> Results:
        return {"sum": v.dy if logarithmic else v.dy * v.y}

    def dx(v: Scope) -> Results:
        return {"dx": fma(-exp(v.y), v.total, v.dy) if logarithmic else v.y * (v.dy - v.total)}

    return Formulas(Pass(terms, {"sum": SUM}, lambda row: {"total": narrow(row.sum)}), Pass(dx))

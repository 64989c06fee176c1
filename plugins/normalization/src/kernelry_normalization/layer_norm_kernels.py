"""The formulas of layer normalisation. A row is the elements that are normalised together."""

from kernelry.simd import Value
from kernelry.simd.groups import SUM, Formulas, Pass, Scope, grouped, grouped_or_rows, narrow
from kernelry.simd.normalizing import (
    Moments,
    centred,
    choose_pivot,
    moments,
    narrow_moments,
    through_statistics,
)
from kernelry.simd.values import intrinsic

Results = dict[str, Value]


def _measure(row: Scope, found: Moments) -> Results:
    """What `_normal` needs, and the statistics if they are wanted."""
    statistics = {"mean": found.mean, "inv_std": found.inv_std} if "mean" in row else {}
    return found.keep_centre() | {"unit": narrow(found.inv_std)} | statistics


def _measuring(twice: bool, *passes: Pass) -> Formulas:
    """These passes, after one in float64 for the statistics, or with `twice` two quicker ones."""
    if twice:
        return Formulas(*narrow_moments(_measure), *passes)
    return Formulas(moments(_measure), *passes, start=choose_pivot)


def _recall(row: Scope) -> Results:
    """What `_normal` needs, from saved statistics."""
    rest = {"centre_rest": row.mean_rest} if "mean_rest" in row else {}
    return {"centre": row.mean, "unit": row.inv_std} | rest


def _normal(v: Scope) -> Value:
    return centred(v) * v.unit


def _gradient(v: Scope) -> Value:
    """Rounded in every pass: fused into a subtraction, it would not cancel its own mean."""
    return intrinsic("arithmetic.fence", _scaled(v, v.dy))


def _scaled(v: Scope, value: Value) -> Value:
    return value * narrow(v.scale) if "scale" in v else value


def _parameter_terms(v: Scope) -> Results:
    return {"scale_sum": v.dy * _normal(v), "bias_sum": v.dy}


@grouped_or_rows
def forward(twice: bool) -> Formulas:
    def y(v: Scope) -> Results:
        scaled = _scaled(v, _normal(v))
        return {"y": scaled + narrow(v.bias) if "bias" in v else scaled}

    return _measuring(twice, Pass(y))


@grouped
def statistics() -> Formulas:
    """Only stores what `_normal` needs, to operands of those names."""
    return _measuring(twice=False)


@grouped_or_rows
def backward(measure: bool, columns: bool) -> Formulas:
    """dx. With `columns`, also the terms of dscale and dbias, which short rows can sum."""

    def terms(v: Scope) -> Results:
        gradient = _gradient(v)
        own = {"gradients": gradient, "products": gradient * _normal(v)}
        return own | _parameter_terms(v) if columns else own

    def conclude(row: Scope) -> Results:
        share = 1 / row.count.to("float64")
        return {"drift": narrow(row.gradients * share), "correlation": narrow(row.products * share)}

    def dx(v: Scope) -> Results:
        inner = through_statistics(_gradient(v), _normal(v), v.drift, v.correlation)
        return {"dx": inner * v.unit}

    passes = Pass(terms, {"gradients": SUM, "products": SUM}, conclude), Pass(dx)
    return _measuring(True, *passes) if measure else Formulas(*passes, start=_recall)


@grouped
def parameter_gradients(from_parts: bool) -> Formulas:
    """A group is a column: of the data, or of the sums that `backward` made of parts of it."""

    def parts(v: Scope) -> Results:
        return {"scale_sum": v.scale_parts, "bias_sum": v.bias_parts}

    def conclude(column: Scope) -> Results:
        return {"dscale": column.scale_sum, "dbias": column.bias_sum}

    totals = {"scale_sum": SUM, "bias_sum": SUM}
    return Formulas(Pass(parts if from_parts else _parameter_terms, totals, conclude))

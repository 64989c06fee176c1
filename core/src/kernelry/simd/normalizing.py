"""The formulas of normalising and of its gradient, in the terms of `simd.folds`.

They hold for any offset: values are measured from a point among them before anything is squared.
"""

from collections.abc import Callable, Mapping

from kernelry.simd.folds import SUM, WIDE_SUM, Pass, Scope, narrow
from kernelry.simd.values import Value, fma, intrinsic, maximum, select


def _finite(pivot: Value) -> Value:
    """An infinite pivot would make NaN of an infinite mean."""
    return select(pivot * 0 == 0, pivot, 0)


def choose_pivot(group: Scope) -> dict[str, Value]:
    """The start that `moments` needs. Even an outlier will do, as it raises the variance too."""
    return {"pivot": _finite(group.x).to("float64")}


def moments(then: Callable[[Scope, Value, Value], Mapping[str, Value]]) -> Pass:
    """One pass over x. `then` gets the group, its mean and its biased variance, in float64."""

    def each(v: Scope) -> dict[str, Value]:
        distance = v.x.to("float64") - v.pivot
        return {"distances": distance, "squares": distance * distance}

    def conclude(group: Scope) -> Mapping[str, Value]:
        share = 1 / group.count.to("float64")
        distance = group.distances * share
        variance = maximum(group.squares * share - distance * distance, 0)
        return then(group, group.pivot + distance, variance)

    return Pass(each, {"distances": WIDE_SUM, "squares": WIDE_SUM}, conclude)


def narrow_moments(then: Callable[[Scope, Value, Value], Mapping[str, Value]]) -> tuple[Pass, Pass]:
    """Like `moments`, but quicker for short groups that stay in the first cache. A rough mean is
    the pivot, and so the terms need no wider type."""

    def rough_mean(group: Scope) -> dict[str, Value]:
        return {"pivot": _finite(narrow(group.values) / narrow(group.count))}

    def each(v: Scope) -> dict[str, Value]:
        distance = v.x - v.pivot
        return {"distances": distance, "squares": distance * distance}

    def conclude(group: Scope) -> Mapping[str, Value]:
        count = narrow(group.count)
        distance = narrow(group.distances) / count
        variance = maximum(narrow(group.squares) / count - distance * distance, 0)
        mean = group.pivot.to("float64") + distance.to("float64")
        return then(group, mean, variance.to("float64"))

    first = Pass(lambda v: {"values": v.x}, {"values": SUM}, rough_mean)
    return first, Pass(each, {"distances": SUM, "squares": SUM}, conclude)


def inverse_deviation(variance: Value, eps: Value) -> Value:
    return 1 / intrinsic("sqrt", variance + eps.to(variance.dtype))


def keep_centre(mean: Value) -> dict[str, Value]:
    """What `centred` needs: the mean, and what it loses by being rounded to the elements' type."""
    centre = narrow(mean)
    if centre.dtype == mean.dtype:
        return {"centre": centre}
    return {"centre": centre, "centre_rest": narrow(mean - centre.to(mean.dtype))}


def centred(v: Scope) -> Value:
    """x less its mean."""
    return v.x - v.centre - v.centre_rest if "centre_rest" in v else v.x - v.centre


def through_statistics(gradient: Value, normal: Value, mean: Value, correlation: Value) -> Value:
    """The gradient for x, short of the factor inv_std, from that for the normalised x.

    `mean` is the group's mean of `gradient`, and `correlation` that of `gradient * normal`.
    """
    return fma(-normal, correlation, gradient - mean)

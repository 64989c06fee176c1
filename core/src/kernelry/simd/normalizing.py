"""The formulas of normalising and of its gradient, in the terms of `simd.groups`.

They hold for any offset: values are measured from a point among them before anything is squared.
They hold for any magnitude too: a group whose squares leave their type's range is measured again.
"""

import math
import sys
from collections.abc import Callable, Mapping

import attrs

from kernelry.simd.emitter import target
from kernelry.simd.groups import SUM, WIDE_SUM, Group, Pass, Scope, least_trusted, narrow
from kernelry.simd.values import Value, fma, intrinsic, maximum, select

_FARTHEST_PIVOT = 32  # deviations from the mean. Its square magnifies the variance's rounding.
_EXPONENT_BITS = 0x7FF << 52


@attrs.frozen
class Moments:
    """A group's mean is `pivot + distance`, which is more exact than one number can be."""

    pivot: Value
    distance: Value

    variance: Value
    """The biased one."""

    inv_std: Value

    @property
    def mean(self) -> Value:
        return self.pivot.to("float64") + self.distance.to("float64")

    def keep_centre(self) -> dict[str, Value]:
        """What `centred` needs: the mean in the elements' type, and what it loses by that."""
        centre = narrow(self.pivot + self.distance)
        rest = self.pivot - centre.to(self.pivot.dtype) + self.distance
        return {"centre": centre, "centre_rest": narrow(rest)}


Conclusion = Callable[[Scope, Moments], Mapping[str, Value]]


def _finite(pivot: Value) -> Value:
    """An infinite pivot would make NaN of an infinite mean."""
    return select(pivot * 0 == 0, pivot, 0)


def _from_sums(pivot: Value, distance: Value, square: Value, eps: Value) -> Moments:
    """From the means of the distances and of their squares."""
    variance = maximum(square - distance * distance, 0)
    return Moments(pivot, distance, variance, inverse_deviation(variance, eps))


def _careful_moments(group: Group, count: Value, eps: Value) -> Moments:
    """In units of a power of two near the largest element, in which no square is out of range."""
    unit = (maximum(group.peak, sys.float_info.min).view("int64") & _EXPONENT_BITS).view("float64")
    middle = group.sum(lambda x: x / unit) / count
    distance = group.sum(lambda x: x / unit - middle) / count
    squares = group.sum(lambda x: _square(x / unit - middle - distance))
    deviation, least = intrinsic("sqrt", squares / count) * unit, intrinsic("sqrt", eps)
    larger = maximum(maximum(deviation, least), sys.float_info.min)
    inv_std = inverse_deviation(_square(deviation / larger), _square(least / larger)) / larger
    pivot = narrow(middle * unit).to("float64")
    return Moments(pivot, (middle - pivot / unit + distance) * unit, _square(deviation), inv_std)


def _square(x: Value) -> Value:
    return x * x


def _revised(group: Scope, found: Moments, squares: Value) -> Moments:
    """For sums that are no wider than the elements."""
    spread = found.variance + narrow(group.eps)
    doubtful = (squares == math.inf) | (spread < least_trusted())
    doubtful |= _square(found.distance) > _FARTHEST_PIVOT**2 * spread

    def careful(one: Group) -> dict[str, Value]:
        moments = _careful_moments(one, group.count.to("float64"), group.eps)
        return attrs.asdict(moments, recurse=False)

    return Moments(**group.neighbours.revise(doubtful, attrs.asdict(found, recurse=False), careful))


def choose_pivot(group: Scope) -> dict[str, Value]:
    """The start that `moments` needs."""
    return {"pivot": _finite(group.x).to("float64")}


def _distances(v: Scope) -> dict[str, Value]:
    distance = v.x.to(v.pivot.dtype) - v.pivot
    return {"distances": distance, "squares": distance * distance}


def moments(then: Conclusion) -> Pass:
    """One pass over x, the first operand, in float64. The step has the number `eps`."""

    def conclude(group: Scope) -> Mapping[str, Value]:
        share = 1 / group.count.to("float64")
        found = _from_sums(group.pivot, group.distances * share, group.squares * share, group.eps)
        widened = target().dtype != "float64"
        return then(group, found if widened else _revised(group, found, group.squares))

    return Pass(_distances, {"distances": WIDE_SUM, "squares": WIDE_SUM}, conclude)


def narrow_moments(then: Conclusion) -> tuple[Pass, Pass]:
    """Like `moments`, but quicker for short groups that stay in the first cache. A rough mean is
    the pivot, and so the terms need no wider type."""

    def rough_mean(group: Scope) -> dict[str, Value]:
        return {"pivot": _finite(narrow(group.values) / narrow(group.count))}

    def conclude(group: Scope) -> Mapping[str, Value]:
        count, squares = narrow(group.count), narrow(group.squares)
        found = _from_sums(group.pivot, narrow(group.distances) / count, squares / count, group.eps)
        return then(group, _revised(group, found, squares))

    first = Pass(lambda v: {"values": v.x}, {"values": SUM}, rough_mean)
    return first, Pass(_distances, {"distances": SUM, "squares": SUM}, conclude)


def inverse_deviation(variance: Value, eps: Value) -> Value:
    return 1 / intrinsic("sqrt", variance + eps.to(variance.dtype))


def centred(v: Scope) -> Value:
    """x less its mean."""
    return v.x - v.centre - v.centre_rest if "centre_rest" in v else v.x - v.centre


def through_statistics(gradient: Value, normal: Value, mean: Value, correlation: Value) -> Value:
    """The gradient for x, short of the factor inv_std, from that for the normalised x.

    `mean` is the group's mean of `gradient`, and `correlation` that of `gradient * normal`.
    """
    return fma(-normal, correlation, gradient - mean)

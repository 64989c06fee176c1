"""The formulas of batch normalisation. `kernelry.simd.groups` supplies the loops."""

from kernelry.simd import Value, activate, activation_gradient, fma
from kernelry.simd.groups import SUM, Formulas, Pass, Scope, grouped, narrow
from kernelry.simd.normalizing import (
    Moments,
    centred,
    choose_pivot,
    inverse_deviation,
    moments,
    through_statistics,
)

Results = dict[str, Value]


def _gain(channel: Scope, inv_std: Value) -> Value:
    return narrow(inv_std) * channel.scale if "scale" in channel else narrow(inv_std)


def _given_centre(channel: Scope) -> Results:
    return {"centre": narrow(channel.mean)}


def _keep_line(channel: Scope, centre: Results, inv_std: Value) -> Results:
    """What `_line` needs."""
    level = {"level": channel.bias} if "bias" in channel else {}
    return centre | {"gain": _gain(channel, inv_std)} | level


def _line(v: Scope) -> Value:
    """The result before the activation. As x * a + b, it would cancel for a large mean."""
    return fma(centred(v), v.gain, v.level) if "level" in v else centred(v) * v.gain


def _write_y(activation: str | None) -> Pass:
    return Pass(lambda v: {"y": activate(_line(v), activation)})


@grouped
def inference(activation: str | None) -> Formulas:
    def start(channel: Scope) -> Results:
        inv_std = inverse_deviation(channel.var, channel.eps)
        return _keep_line(channel, _given_centre(channel), inv_std)

    return Formulas(_write_y(activation), start=start)


@grouped
def training(activation: str | None) -> Formulas:
    def conclude(channel: Scope, found: Moments) -> Results:
        mean, inv_std, count = found.mean, found.inv_std, channel.count.to("float64")
        results = _keep_line(channel, found.keep_centre(), inv_std)
        results |= {"mean": mean, "inv_std": inv_std}
        for name, batch in ("mean", mean), ("var", found.variance * (count / (count - 1))):
            if f"running_{name}" in channel:
                old = getattr(channel, f"running_{name}").to("float64")
                results[f"new_{name}"] = (1 - channel.momentum) * old + channel.momentum * batch
        return results

    return Formulas(moments(conclude), _write_y(activation), start=choose_pivot)


@grouped
def backward(activation: str | None, recompute: bool) -> Formulas:
    def keep(channel: Scope, centre: Results, inv_std: Value) -> Results:
        return _keep_line(channel, centre, inv_std) | {"unit": narrow(inv_std)}

    def gradient(v: Scope) -> Value:
        return activation_gradient(_line(v), v.dy, activation)

    def terms(v: Scope) -> Results:
        before = gradient(v)
        return {"gradients": before, "products": before * (centred(v) * v.unit)}

    def conclude(channel: Scope) -> Results:
        share, dscale, dbias = 1 / channel.count.to("float64"), channel.products, channel.gradients
        means = {"drift": narrow(dbias * share), "correlation": narrow(dscale * share)}
        return {"dscale": dscale, "dbias": dbias} | means

    def dx(v: Scope) -> Results:
        normal = centred(v) * v.unit
        return {"dx": v.gain * through_statistics(gradient(v), normal, v.drift, v.correlation)}

    passes = Pass(terms, {"gradients": SUM, "products": SUM}, conclude), Pass(dx)
    if not recompute:
        return Formulas(*passes, start=lambda c: keep(c, _given_centre(c), c.inv_std))
    measure = moments(lambda c, found: keep(c, found.keep_centre(), found.inv_std))
    return Formulas(measure, *passes, start=choose_pivot)


@grouped
def folding() -> Formulas:
    def start(channel: Scope) -> Results:
        gain = _gain(channel, inverse_deviation(channel.var, channel.eps))
        bias = gain * (channel.bias - channel.mean if "bias" in channel else -channel.mean)
        return {"gain": gain, "new_bias": bias + channel.shift if "shift" in channel else bias}

    return Formulas(Pass(lambda v: {"new_w": v.w * v.gain}), start=start)

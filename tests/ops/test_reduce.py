"""Reductions over any set of axes."""

import itertools

import numpy as np
import pytest

import kernelry as kr
from convolving import channels_last, normal


@pytest.mark.parametrize("kind", ["sum", "mean", "max", "min", "prod"])
def test_every_set_of_axes_means_what_it_means_to_numpy(kind):
    x = 1 + normal(3, 18, 5, 7) / 8
    for count, array in itertools.product(range(5), (x, channels_last(x))):
        for axes in itertools.combinations(range(4), count):
            wanted = getattr(x.astype("f8"), kind)(axes, keepdims=count % 2 == 1)
            found = kr.reduce(array, kind, axes, keepdims=count % 2 == 1)
            np.testing.assert_allclose(found, wanted.astype("f4"), 1e-5, strict=True)


@pytest.mark.parametrize(
    ("shape", "axes"),
    [
        ((300_001, 3), 0),
        ((300_001, 3), 1),
        ((4, 3, 50_001), 1),
        ((9, 700, 49), (0, 2)),
        ((1000, 1100), 0),
    ],
    ids=str,
)
def test_large_arrays(shape, axes):
    x = normal(*shape) + 9
    np.testing.assert_allclose(kr.reduce(x, "sum", axes), x.sum(axes, "f8"), 1e-6)
    np.testing.assert_array_equal(kr.reduce(x, "max", axes), x.max(axes))


@pytest.mark.parametrize("p", [1, 2, 2.5])
def test_the_four_norms(p):
    x = np.float32([[3, -4, 0], [0, 0, 0]])
    sums = np.array([3**p + 4**p, 0])
    for name, total in {"": sums + 0.5, "clamped_": np.maximum(sums, 0.5)}.items():
        powers, norms = (kr.reduce(x, name + k, 1, p=p, eps=0.5) for k in ("power_sum", "norm"))
        np.testing.assert_allclose([powers, norms], [total, total ** (1 / p)], 1e-6)


def test_norms_are_those_of_torch(torch):
    x = torch.from_numpy(normal(5, 6, 70))
    for p in 1, 2, 2.5:
        theirs = torch.linalg.vector_norm(x, p, (0, 2), keepdim=True)
        torch.testing.assert_close(kr.reduce(x, "norm", (0, -1), p=p, keepdims=True), theirs)


@pytest.mark.parametrize("kind", ["max", "min"])
@pytest.mark.parametrize("length", [3, 70])
def test_extremes_keep_a_nan_in_any_place(kind, length):
    x = normal(length + 1, length)
    np.fill_diagonal(x, np.nan)
    for found in kr.reduce(x, kind, 1), kr.reduce(x.T.copy(), kind, 0):
        np.testing.assert_array_equal(found, getattr(x, kind)(1))


def test_extremes_may_be_infinite():
    x = np.full(5, np.inf, "f4")
    assert (kr.reduce(-x, "max"), kr.reduce(x, "min")) == (-np.inf, np.inf)


@pytest.mark.parametrize("shape", [(50_000_000, 1), (1 << 20, 20)], ids=str)
def test_long_sums_do_not_drift(shape):
    x = np.full(shape, 0.1, "f4")
    np.testing.assert_allclose(kr.reduce(x, "sum", 0), shape[0] * float(x[0, 0]), 1e-6)


def test_float16_neither_overflows_nor_stalls():
    assert kr.reduce(np.float16([60000, 60000, -60000, -59968]), "sum") == 32
    assert kr.reduce(np.ones((64, 64), "f2"), "mean") == 1


def test_empty_axes_are_as_in_numpy():
    x = normal(2, 0)
    for kind, nothing in {"sum": 0, "mean": np.nan, "prod": 1, "norm": 0}.items():
        np.testing.assert_array_equal(kr.reduce(x, kind, 1), [nothing] * 2)
    assert kr.reduce(x, "max", 0).shape == (0,)
    with pytest.raises(kr.ArgumentError, match="no elements"):
        kr.reduce(x, "max", 1)


@pytest.mark.parametrize(
    ("kind", "options", "message"),
    [
        ("median", {}, "kind='median' is unknown; use one of sum"),
        ("sum", {"axes": (1, -1)}, "names an axis twice"),
        ("sum", {"axes": 2}, "axes=2 is no axis"),
        ("sum", {"p": 1}, "mean nothing to kind='sum'"),
        ("norm", {"p": 0}, "p=0 must be"),
        ("norm", {"eps": -1}, "eps=-1 must be"),
    ],
)
def test_bad_arguments_are_named(kind, options, message):
    with pytest.raises(kr.ArgumentError, match=message):
        kr.reduce(normal(2, 3), kind, **options)


@pytest.mark.parametrize(
    "text",
    ["reduce x=2x3x4 kind=norm axes=0x2 keepdims=true p=1.5", "reduce x=() kind=max axes=()"],
)
def test_the_text_is_read_back(registry, text):
    assert str(*registry.reader.read(text)) == text

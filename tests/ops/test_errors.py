"""A bad argument gets one clear error, before anything is allocated, run or written."""

import tracemalloc

import numpy as np
import pytest

import kernelry as kr
from convolving import normal
from kernelry.runtime.program import CpuProgram

X, W = normal(1, 4, 8, 8), normal(6, 4, 3, 3)

BAD_LAYERS = [
    ({"w": [[1.0]]}, TypeError, "w is a list, not an array; pass a NumPy"),
    ({"w": W[0, 0]}, ValueError, r"w has shape \(3, 3\)"),
    ({"w": W[:0]}, ValueError, "no empty axis"),
    ({"w": W.astype("int32"), "x": X.astype("int32")}, TypeError, "int32.*use one of float32"),
    ({"w": W.astype(object), "x": X.astype(object)}, TypeError, "object.*use one of float32"),
    ({"w": np.ma.masked_less(W, 0)}, TypeError, "lose its mask"),
    ({"bias": normal(5)}, ValueError, r"bias has shape \(5,\).*\(6,\)"),
    ({"bias": np.zeros(6)}, TypeError, "bias is float64, but .* float32"),
    ({"bias": 0.5}, TypeError, "bias is a float"),
    ({"bias": np.array(0.5, "f")}, ValueError, r"bias has shape \(\)"),
    ({"stride": 0}, ValueError, "stride=0 must be from 1"),
    ({"stride": 1.0}, TypeError, "stride=1.0 must be a whole number"),
    ({"stride": None}, TypeError, "stride=None"),
    ({"stride": ()}, ValueError, "stride=.* has 0 values"),
    ({"stride": (1, 1, 1)}, ValueError, "has 3 values; give one, or one for each of the 2"),
    ({"stride": 2**70}, ValueError, "stride=.* to 2\\^40"),
    ({"dilation": (1, -1)}, ValueError, "dilation=-1"),
    ({"padding": -1}, ValueError, "padding=-1 must be from 0"),
    ({"padding": "full"}, ValueError, "padding='full' is unknown; use one of same, valid"),
    ({"padding": [(1, 2, 3), 1]}, ValueError, r"\(before, after\)"),
    ({"padding": {1: 1}}, TypeError, "padding={1: 1}"),
    ({"groups": 4}, ValueError, "groups=4 does not divide the 6 filters"),
    ({"groups": 0}, ValueError, "groups=0"),
    ({"groups": "1"}, TypeError, "groups='1'"),
    ({"activation": "ReLU"}, ValueError, "activation='ReLU' is unknown; use one of relu"),
    ({"activation": np.tanh}, ValueError, "activation=.*tanh"),
    ({"solver": "fastest"}, ValueError, "solver='fastest' is not installed.*naive"),
    ({"solver": 0}, ValueError, "solver=0 is not installed"),
    ({"solver": 1.5}, TypeError, "solver=1.5"),
]
BAD_CALLS = [
    ({"x": X.tolist()}, TypeError, "x is a list"),
    ({"x": None}, TypeError, "x is a NoneType"),
    ({"x": X[0]}, ValueError, r"x has shape \(4, 8, 8\).*4 axes"),
    ({"x": np.array(1, "f")}, ValueError, r"x has shape \(\)"),
    ({"x": X[:, :, :0]}, ValueError, "only the batch may be empty"),
    ({"x": X[:, :3]}, ValueError, "has 3 channels.*takes 4"),
    ({"x": normal(1, 8, 8, 8)}, ValueError, "use groups=2"),
    ({"x": X[:, :, :2]}, ValueError, "spans 3x3, more than the padded input's 2x8"),
    ({"x": X.astype("float64")}, TypeError, "w is float32, but .* float64"),
    ({"x": X.astype("complex64")}, TypeError, "complex64"),
    ({"x": X[:0], "solver": "fastest"}, ValueError, "not installed"),
    (
        {"stride": 3, "solver": "winograd", "out": np.full((1, 6, 2, 2), 7, "f")},
        ValueError,
        "winograd.*stride",
    ),
    ({"out": np.full((1, 6, 6, 5), 7, "f")}, ValueError, r"out has shape.*\(1, 6, 6, 6\)"),
    ({"out": np.full((1, 6, 6, 6), 7.0)}, TypeError, "out is float64"),
    ({"out": np.broadcast_to(np.float32(7), (1, 6, 6, 6))}, ValueError, "out is read-only"),
    ({"out": [7]}, TypeError, "out is a list"),
]


@pytest.fixture
def no_kernel_runs(monkeypatch):
    monkeypatch.setattr(CpuProgram, "callable", lambda _: lambda _: pytest.fail("a kernel ran"))


@pytest.mark.parametrize(("changes", "kind", "message"), BAD_LAYERS + BAD_CALLS)
def test_conv_refuses(changes, kind, message, no_kernel_runs):
    arguments = {"x": X, "w": W, "out": np.full((1, 6, 6, 6), 7, "f")} | changes
    with pytest.raises(kind, match=message) as caught:
        kr.conv(**arguments)
    assert isinstance(caught.value, kr.KernelryError)
    assert np.all(np.equal(arguments["out"], 7))


@pytest.mark.parametrize(("changes", "kind", "message"), BAD_LAYERS)
def test_a_layer_refuses_when_it_is_made(changes, kind, message):
    arguments = {name: value for name, value in ({"w": W} | changes).items() if name != "x"}
    with pytest.raises(kind, match=message):
        kr.Conv(**arguments)


@pytest.mark.parametrize(("changes", "kind", "message"), BAD_CALLS)
def test_a_layer_refuses_when_it_is_called(changes, kind, message):
    options = {"x": X, "out": np.full((1, 6, 6, 6), 7, "f")} | changes
    x, out = options.pop("x"), options.pop("out")
    with pytest.raises(kind, match=message):
        kr.Conv(W, **options)(x, out)
    assert np.all(np.equal(out, 7))


def test_a_valid_call_does_not_vouch_for_an_equal_argument_of_another_type():
    kr.conv(X, W, stride=1)
    with pytest.raises(TypeError, match="whole number"):
        kr.conv(X, W, stride=1.0)


def huge(*shape):
    return np.broadcast_to(np.float32(1), shape)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: kr.conv(X, W, padding=10**6), r"needs [\d,.]+ GiB, but cpu has"),
        (lambda: kr.conv(X, W, padding=2**39), r"over the limit of 2\^48"),
        (lambda: kr.Conv(W, padding=10**6)(X), "GiB"),
        (lambda: kr.conv(huge(1, 4, 2**21, 2**21), W, stride=2**20), "GiB"),
        (lambda: kr.conv(X, huge(2**38, 4, 3, 3)), "GiB"),
        (lambda: kr.Conv(huge(2**20, 2**20, 3, 3)), "a copy of w needs"),
    ],
)
def test_an_impossible_size_is_refused_before_it_is_allocated(call, message, no_kernel_runs):
    tracemalloc.start()
    try:
        with pytest.raises(kr.ArgumentError, match=message):
            call()
        assert tracemalloc.get_traced_memory()[1] < 16 << 20
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize("option", ["stride", "dilation"])
def test_huge_steps_over_huge_padding_cost_no_memory(option):
    # Only the middle output, or the middle tap, meets the image.
    y = kr.conv(X[:, :, :3, :3], W, padding=2**22, **{option: 2**22})
    if option == "stride":
        expected = np.zeros((1, 6, 3, 3))
        expected[0, :, 1, 1] = np.einsum("chw,kchw->k", X[0, :, :3, :3], W)
    else:
        expected = np.einsum("nchw,kc->nkhw", X[:, :, :3, :3], W[:, :, 1, 1])
    np.testing.assert_allclose(y, expected, atol=1e-4)

"""The gradients and the transposed convolution, as calls."""

import concurrent.futures
import multiprocessing

import ml_dtypes
import numpy as np
import pytest

import kernelry as kr
from convolving import (
    assert_close,
    channels_last,
    data_gradient,
    normal,
    results_of,
    weight_gradient,
)
from kernelry.planning import backward_data
from kernelry.problems import ConvProblem

X, W, DY = normal(2, 8, 9, 11), normal(6, 8, 3, 3), normal(2, 6, 7, 9)

GEOMETRIES = [
    {},
    {"stride": 2, "padding": 3},
    {"stride": 3, "dilation": 2, "padding": 1},
    {"stride": 2, "groups": 4},
]


def by_autograd(torch, name, arrays, options):
    """y, a dy, and the gradients of all arrays."""
    tensors = [torch.from_numpy(array).double().requires_grad_() for array in arrays]
    y = getattr(torch.nn.functional, name)(*tensors, **options)
    dy = normal(*y.shape)
    y.backward(torch.from_numpy(dy).double())
    return y.detach().numpy(), dy, [tensor.grad.numpy() for tensor in tensors]


@pytest.mark.parametrize("rank", [1, 2, 3])
@pytest.mark.parametrize("options", GEOMETRIES, ids=str)
def test_the_gradients_are_those_of_torch(torch, rank, options):
    x, w = normal(2, 8, *[8] * rank), normal(12, 8 // options.get("groups", 1), *[3] * rank)
    _, dy, (dx, dw, db) = by_autograd(torch, f"conv{rank}d", (x, w, normal(12)), options)
    np.testing.assert_allclose(data_gradient(dy, w, x.shape, **options), dx, atol=1e-12)
    np.testing.assert_allclose(weight_gradient(x, dy, w.shape, **options), dw, atol=1e-11)
    x, w, dy = map(torch.from_numpy, (x, w, dy))
    assert_close(kr.conv_backward_data(dy, w, x.shape, **options).numpy(), dx)
    assert_close(kr.conv_backward_weights(x, dy, w.shape, **options).numpy(), dw)
    assert_close(kr.conv_backward_bias(dy).numpy(), db)


@pytest.mark.parametrize("rank", [1, 2, 3])
@pytest.mark.parametrize(
    "options",
    [*GEOMETRIES, {"stride": 2, "output_padding": 1}, {"dilation": 3, "output_padding": 2}],
    ids=str,
)
def test_the_transposed_convolution_and_its_gradients_are_those_of_torch(torch, rank, options):
    x, w = normal(2, 8, *[5] * rank), normal(8, 12 // options.get("groups", 1), *[3] * rank)
    arrays = x, w, normal(12)
    y, dy, (dx, dw, _) = by_autograd(torch, f"conv_transpose{rank}d", arrays, options)
    assert_close(kr.conv_transpose(*arrays, **options), y)
    assert_close(kr.conv_transpose_backward_data(dy, w, x.shape, **options), dx)
    assert_close(kr.conv_transpose_backward_weights(x, dy, w.shape, **options), dw)


@pytest.mark.parametrize("padding", [0, [(2, 0), (1, 4)]])
def test_each_gradient_is_the_adjoint(padding):
    options = {"stride": (2, 3), "dilation": (2, 1), "padding": padding, "groups": 2}
    x, w = X.astype("d"), normal(6, 4, 3, 2).astype("d")
    y = kr.conv(x, w, **options)
    dy = normal(*y.shape).astype("d")
    product = pytest.approx(np.vdot(y, dy), rel=1e-11)
    assert np.vdot(x, kr.conv_backward_data(dy, w, x.shape, **options)) == product
    assert np.vdot(w, kr.conv_backward_weights(x, dy, w.shape, **options)) == product

    options["output_padding"] = (1, 2)
    spread = kr.conv_transpose(dy, w, **options)
    seed = normal(*spread.shape).astype("d")
    product = pytest.approx(np.vdot(spread, seed), rel=1e-11)
    assert np.vdot(dy, kr.conv_transpose_backward_data(seed, w, dy.shape, **options)) == product
    assert np.vdot(w, kr.conv_transpose_backward_weights(dy, seed, w.shape, **options)) == product


@pytest.mark.parametrize("dtype", [np.float32, np.float64, np.float16, ml_dtypes.bfloat16])
def test_results_have_the_type_and_layout_of_the_images(dtype):
    x, w, dy = channels_last(X).astype(dtype), W.astype(dtype), channels_last(DY).astype(dtype)
    for found, expected in (
        (kr.conv_backward_data(dy, w, x.shape), data_gradient(dy, w, x.shape)),
        (kr.conv_transpose(dy, w), data_gradient(dy, w, x.shape)),
        (kr.conv_backward_weights(x, dy, w.shape), weight_gradient(x, dy, w.shape)),
    ):
        assert found.dtype == dtype
        assert np.moveaxis(found, 1, -1).flags.c_contiguous
        assert abs(found.astype("d") - expected).max() <= 1e-2 * abs(expected).max()


@pytest.mark.parametrize("layout", [np.ascontiguousarray, channels_last])
@pytest.mark.parametrize("window", [(5, 3), (1, 1)], ids=str)
@pytest.mark.parametrize("shape", [(5, 20, 9, 10), (2, 20, 61, 35)], ids=["images", "bands"])
def test_a_strided_data_gradient_in_many_pieces(shape, window, layout, monkeypatch, registry):
    monkeypatch.setattr(backward_data, "_PIECE_BYTES", 4000)
    w, options = normal(4, 20, *window), {"stride": (3, 2), "padding": window[0] // 2}
    dy = layout(normal(*ConvProblem.of(shape, w.shape, **options).y))
    names = [solver.name for solver in registry.for_primitive("conv_backward_data")]
    results = results_of(names, kr.conv_backward_data, dy, w, shape, **options)
    assert len(results) >= 6
    for name, dx in results.items():
        assert_close(dx, data_gradient(dy, w, shape, **options), name)


def both_gradients(seed):
    x, dy = normal(4, 32, 28, 28, seed=seed), normal(4, 32, 14, 14, seed=seed)
    w, options = normal(32, 32, 3, 3), {"stride": 2, "padding": 1}
    dx = kr.conv_backward_data(dy, w, x.shape, **options)
    return dx.tobytes() + kr.conv_backward_weights(x, dy, w.shape, **options).tobytes()


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_threads_and_forked_children_get_the_serial_results():
    serial = [both_gradients(seed) for seed in range(8)]
    with concurrent.futures.ThreadPoolExecutor(4) as threads:
        assert list(threads.map(both_gradients, range(8))) == serial
    child = multiprocessing.get_context("fork").Process(
        target=lambda: np.testing.assert_equal(both_gradients(0), serial[0])
    )
    child.start()
    child.join(60)
    assert child.exitcode == 0


MISMATCH = r"dy has shape \(2, 6, 7, 9\), but \(2, 6, 4, 5\) is expected.*\(2, 8, 9, 11\).*stride=2"


@pytest.mark.parametrize(
    ("call", "kind", "message"),
    [
        (lambda: kr.conv_backward_data(DY, W, X.shape, stride=2), ValueError, MISMATCH),
        (lambda: kr.conv_backward_weights(X, DY, W.shape, stride=2), ValueError, MISMATCH),
        (lambda: kr.conv_backward_weights(X[:1], DY, W.shape), ValueError, r"\(1, 6, 7, 9\) is"),
        (lambda: kr.conv_backward_data(DY[0], W, X.shape), ValueError, r"dy has shape \(6, 7, 9\)"),
        (lambda: kr.conv_backward_data(DY, W, (9, 11)), ValueError, "input_shape=.*whole shape"),
        (lambda: kr.conv_backward_data(DY, W, X), ValueError, "input_shape"),
        (lambda: kr.conv_backward_data(DY, W, (2, 7, 9, 11)), ValueError, "7 channels.*takes 8"),
        (lambda: kr.conv_backward_weights(X, DY, (6, 8, 3.0, 3)), TypeError, "weight_shape"),
        (lambda: kr.conv_backward_weights(X, DY.astype("d"), W.shape), TypeError, "dy is float64"),
        (lambda: kr.conv_backward_bias(DY.astype("i1")), TypeError, "int8.*not served"),
        (lambda: kr.conv_backward_bias(DY[0, 0]), ValueError, "three to five axes"),
        (lambda: kr.conv_transpose(X, W), ValueError, "8 channels, but w=6x8x3x3 takes 6"),
        (lambda: kr.conv_transpose(DY, W, normal(6)), ValueError, r"bias has shape \(6,\).*\(8,\)"),
        (lambda: kr.conv_transpose(DY, W, padding=5), ValueError, "leaves an output of -1x1"),
        (lambda: kr.conv_transpose(DY, W, padding="same"), ValueError, "give numbers"),
        (lambda: kr.conv_transpose(DY, W, stride=2**30), ValueError, "over the limit"),
        (
            lambda: kr.conv_transpose_backward_data(X, W, DY.shape, stride=2),
            ValueError,
            r"dy has shape \(2, 8, 9, 11\), but \(2, 8, 15, 19\) is expected",
        ),
        (
            lambda: kr.conv_backward_data(DY, W, X.shape, solver="naive.conv"),
            ValueError,
            "needs primitive=conv, got conv_backward_data",
        ),
    ],
)
def test_what_does_not_belong_together_is_refused(call, kind, message):
    with pytest.raises(kind, match=message) as caught:
        call()
    assert isinstance(caught.value, kr.KernelryError)
    assert len(str(caught.value)) < 400


@pytest.mark.parametrize(
    "text",
    [
        "conv_backward_data x=2x8x9x9 w=8x8x3x3 stride=2 layout=NHWC",
        "conv_backward_weights x=2x8x9x9 w=8x8x3x3 layout=NHWC",
        "conv_backward_bias dy=2x8x9x9",
        "conv x=1x8x9x9 w=8x8x3x3 dtype=uint8 w_dtype=int8 y_dtype=uint8 x_zero=true layout=NHWC",
    ],
)
def test_find_verifies_every_solver_and_its_winner_is_used(text):
    results = kr.find(text)
    assert len(results) > 1
    assert all(result.verified for result in results)
    assert kr.explain(text).ranking[0].source == "database"

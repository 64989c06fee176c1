"""Pooling and its gradients through the public functions."""

import ml_dtypes
import numpy as np
import pytest

import kernelry as kr
from convolving import channels_last, normal
from differences import assert_gradient
from kernelry.problems import Pool, PoolBackward

NAN, INF = np.nan, np.inf
NATIVE = ["pooling.channels", "pooling.rows", "pooling.windows"]
LAYOUTS = pytest.mark.parametrize("layout", [np.asarray, channels_last], ids=["first", "last"])


def line(*values):
    return np.array([[values]], np.float32)


def assert_line(found, expected):
    np.testing.assert_array_equal(found.ravel(), expected)


@pytest.mark.parametrize("solver", NATIVE)
class TestTraps:
    def test_an_average_recovers_from_a_nan(self, solver):
        y = kr.avg_pool(line(1, NAN, 3, 4, 5, 6), 2, stride=1, solver=solver)
        assert_line(y, [NAN, NAN, 3.5, 4.5, 5.5])

    @pytest.mark.parametrize(
        ("x", "options", "y", "indices"),
        [
            (line(1, NAN, NAN, 2, 3, 4), {}, [NAN, NAN, 4], [1, 2, 5]),
            (line(NAN, NAN), {}, [NAN], [1]),
            (line(-INF, -INF, -INF, -INF), {}, [-INF, -INF], [0, 2]),
            (line(-3, -2, -1), {"padding": 1}, [-3, -1], [0, 2]),
            (line(1, 2, 3, 4, 5), {"padding": 1, "ceil_mode": True}, [1, 3, 5], [0, 2, 4]),
            (line(1, 2), {"padding": 2}, [-INF, 2, -INF], [-1, 1, -1]),
            (channels_last(np.ones((1, 2, 2, 4), np.float32)), {}, [1] * 4, [0, 2, 0, 2]),
        ],
        ids=["nan", "last nan", "-inf", "padding", "ceil", "padding only", "tie"],
    )
    def test_maxima(self, solver, x, options, y, indices):
        found = kr.max_pool(x, 2, return_indices=True, solver=solver, **options)
        assert_line(found[0], y)
        assert_line(found[1], indices)
        assert_line(kr.max_pool(x, 2, solver=solver, **options), y)

    def test_ties_and_nans_are_settled_row_by_row(self, solver):
        x = np.random.default_rng(0).choice(
            [-INF, 0, 1, NAN], (2, 3, 9, 21), p=[0.6, 0.2, 0.1, 0.1]
        )
        x = channels_last(x.astype(np.float32))
        y, indices = kr.max_pool(x, 3, stride=1, padding=1, return_indices=True, solver=solver)
        for n, c, h, w in np.ndindex(x.shape):
            rows = range(max(h - 1, 0), min(h + 2, 9))
            columns = range(max(w - 1, 0), min(w + 2, 21))
            places, plane = [i * 21 + j for i in rows for j in columns], x[n, c].ravel()
            nans = [at for at in places if np.isnan(plane[at])]
            winner = nans[-1] if nans else max(places, key=plane.__getitem__)
            assert indices[n, c, h, w] == winner
            np.testing.assert_equal(y[n, c, h, w], plane[winner])

    @pytest.mark.parametrize(("counted", "y"), [(True, [1, 3, 5, 3]), (False, [1.5, 3, 5, 6])])
    def test_what_ceil_mode_adds_is_never_counted(self, solver, counted, y):
        options = {"stride": 2, "padding": 1, "ceil_mode": True, "count_include_pad": counted}
        assert_line(kr.avg_pool(line(1, 2, 3, 4, 5, 6), 3, solver=solver, **options), y)

    @pytest.mark.parametrize("counted", [True, False])
    def test_the_average_of_padding_is_zero(self, solver, counted):
        y = kr.avg_pool(line(1, 2), 2, padding=2, count_include_pad=counted, solver=solver)
        assert_line(y, [0, 1.5, 0])


def test_float16_is_summed_in_a_wider_type():
    assert_line(kr.avg_pool(line(60000, 60000, -60000, -59968).astype(np.float16), 4), [8])
    assert_line(kr.global_avg_pool(np.ones((1, 1, 64, 64), np.float16)), [1])


@pytest.mark.parametrize("solver", [None, "pooling.windows", "pooling.channels"])
def test_a_long_sum_does_not_drift(solver):
    y = kr.avg_pool(np.full((1, 1, 2048, 2048), 0.1, np.float32), 2048, solver=solver)
    np.testing.assert_allclose(y, 0.1, rtol=1e-6)


def test_indices_have_64_bits():
    # Pages of zeros that are never written take no memory, and the dilation skips most of them.
    x = np.zeros((1, 1, 2**31 + 8), np.float16)
    x[..., -1] = 1
    y, indices = kr.max_pool(x, 2, stride=2**30 + 4, dilation=2**30 + 3, return_indices=True)
    assert_line(y, [0, 1])
    assert_line(indices, [0, 2**31 + 7])


@pytest.mark.parametrize("solver", ["channels", "rows", "scatter"])
class TestGradientOfAMaximum:
    def test_wrong_indices_are_ignored(self, solver):
        dy, memory = line(1, 2, 3, 4, 5, 6), np.full(36, 7, np.float32)
        indices = np.array([[[-1, 12, 2**32 + 4, -(2**63), 2**63 - 1, 11]]])
        dx = memory[12:24].reshape(1, 1, 12)
        kr.max_pool_backward(dy, indices, dx.shape, 2, solver=f"pooling.{solver}_backward", out=dx)
        assert_line(memory, [7] * 12 + [0] * 11 + [6] + [7] * 12)

    def test_float16_is_rounded_once(self, solver):
        dy, indices = line(60000, 60000, -60000).astype(np.float16), np.ones((1, 1, 3), np.int64)
        options = {"stride": 1, "padding": 1, "solver": f"pooling.{solver}_backward"}
        assert_line(kr.max_pool_backward(dy, indices, (1, 1, 3), 3, **options), [0, 60000, 0])


SLIDING = [
    ((2, 3, 11), 3, {"stride": 2, "padding": 1, "ceil_mode": True}),
    ((1, 2, 6, 7), (3, 2), {"stride": (1, 2), "padding": "same", "dilation": (2, 3)}),
    ((1, 2, 4, 3, 5), 2, {"stride": 1, "padding": [(0, 3), (1, 0), (0, 0)]}),
]


@pytest.mark.parametrize(("shape", "window", "options"), SLIDING)
def test_gradients_of_sliding_windows(shape, window, options):
    x = normal(*shape).astype(np.float64)
    y, indices = kr.max_pool(x, window, return_indices=True, **options)
    dy = np.cos(np.arange(y.size)).reshape(y.shape)
    dx = kr.max_pool_backward(dy, indices, shape, window, **options)
    assert_gradient(dx, lambda x: np.maximum(kr.max_pool(x, window, **options), -99), x, dy)
    options = options | {"count_include_pad": False}
    dx = kr.avg_pool_backward(dy, shape, window, **options)
    assert_gradient(dx, lambda x: kr.avg_pool(x, window, **options), x, dy)


@pytest.mark.parametrize(("name", "size"), [("adaptive", [(3, 8)]), ("global", [])])
def test_gradients_of_adaptive_windows(name, size):
    x = normal(2, 2, 7, 5).astype(np.float64)
    most, mean = (getattr(kr, f"{name}_{kind}_pool") for kind in ("max", "avg"))
    y, indices = most(x, *size, return_indices=True)
    dy = np.cos(np.arange(y.size)).reshape(y.shape)
    dx = getattr(kr, f"{name}_max_pool_backward")(dy, indices, x.shape)
    assert_gradient(dx, lambda x: most(x, *size), x, dy)
    dx = getattr(kr, f"{name}_avg_pool_backward")(dy, x.shape)
    assert_gradient(dx, lambda x: mean(x, *size), x, dy)


@LAYOUTS
@pytest.mark.parametrize(
    ("name", "shape", "size", "options"),
    [
        ("max", (2, 24, 55, 55), 3, {"stride": 2, "padding": 1, "ceil_mode": True}),
        ("max", (1, 3, 500, 301), 3, {"stride": 1, "dilation": 2}),
        ("max", (1, 80, 20, 20), 13, {"stride": 1, "padding": 6}),
        ("max", (1, 2, 300_001), 5, {"stride": 3, "padding": 2}),
        ("avg", (1, 64, 112, 112), 3, {"stride": 2, "padding": 1, "count_include_pad": False}),
        ("avg", (1, 5, 100_000), 7, {"stride": 3, "padding": 3, "ceil_mode": True}),
        ("avg", (2, 17, 6, 9, 10), (2, 3, 4), {"stride": (1, 2, 3), "ceil_mode": True}),
        ("avg", (1, 2, 200_000), 30_000, {"stride": 25_000, "padding": 700}),
        ("adaptive_max", (2, 33, 13, 50), (7, None), {}),
        ("adaptive_avg", (2, 33, 13, 50), (20, 7), {}),
    ],
)
def test_against_torch(torch, layout, name, shape, size, options):
    x, is_max = layout(normal(*shape)), name.endswith("max")
    theirs = getattr(torch.nn.functional, f"{name}_pool{len(shape) - 2}d")
    extra = {"return_indices": True} if is_max else {}
    tensor = torch.tensor(x, dtype=torch.float64, requires_grad=True)
    expected = theirs(tensor, size, **options, **extra)
    found = getattr(kr, f"{name}_pool")(x, size, **options, **extra)
    y, *indices = found if is_max else [found]
    wanted, *wanted_indices = expected if is_max else [expected]
    np.testing.assert_allclose(y, wanted.detach(), atol=1e-6)
    np.testing.assert_array_equal(indices, [each.numpy() for each in wanted_indices])

    wanted.backward(torch.tensor(y))
    window = [] if name.startswith("adaptive") else [size]
    dx = getattr(kr, f"{name}_pool_backward")(y, *indices, shape, *window, **options)
    np.testing.assert_allclose(dx, tensor.grad, rtol=1e-5, atol=1e-6)
    assert dx.strides[1:] == x.strides[1:]


@pytest.mark.parametrize("dtype", [np.float32, ml_dtypes.bfloat16])
def test_views_are_read_and_written_in_place(dtype):
    x = normal(2, 6, 9, 20).astype(dtype)[:, ::-1, :, ::2]
    wide = channels_last(np.zeros((2, 12, 4, 5), dtype))
    assert kr.max_pool(x, 2, out=wide[:, 3:9]).base is wide.base
    expected = x[:, :, :8].reshape(2, 6, 4, 2, 5, 2).max((3, 5))
    np.testing.assert_array_equal(wide[:, 3:9], expected)
    assert not wide[:, :3].any()
    assert not wide[:, 9:].any()


def test_empty_arrays():
    x = np.ones((0, 3, 4, 4), np.float32)
    y, indices = kr.max_pool(x, 2, return_indices=True)
    assert y.shape == indices.shape == (0, 3, 2, 2)
    assert kr.max_pool_backward(y, indices, x.shape, 2).shape == x.shape
    dy = kr.adaptive_avg_pool(line(1, 2), 0)
    assert dy.shape == (1, 1, 0)
    assert_line(kr.adaptive_avg_pool_backward(dy, (1, 1, 2)), [0, 0])


X, DY, INDICES = normal(1, 2, 4, 4), normal(1, 2, 2, 2), np.zeros((1, 2, 2, 2), np.int64)


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda: kr.max_pool(X, 5), ValueError, r"spans 5 .* has 4 .*smaller window"),
        (lambda: kr.max_pool(X, 0), ValueError, "window=0 must be from 1"),
        (lambda: kr.max_pool(X, None), ValueError, "window=None gives no size"),
        (lambda: kr.avg_pool_backward(DY, X.shape, None), ValueError, "window=None gives no"),
        (lambda: kr.adaptive_avg_pool(X, None), ValueError, "^output_size=None gives no size"),
        (lambda: kr.max_pool(X, 2.0), TypeError, "window=2.0 must be a whole number"),
        (lambda: kr.max_pool(X, (2, 2, 2)), ValueError, "has 3 values"),
        (lambda: kr.max_pool(X, 2, stride=0), ValueError, "stride=0"),
        (lambda: kr.avg_pool(X, 2, padding=-1), ValueError, "padding=-1"),
        (lambda: kr.avg_pool(X, 2, ceil_mode="yes"), TypeError, "ceil_mode='yes'"),
        (lambda: kr.avg_pool(X[0, 0], 2), ValueError, "one to three spatial axes"),
        (lambda: kr.global_max_pool(X[..., :0]), ValueError, "none of them empty"),
        (lambda: kr.avg_pool(INDICES, 2), TypeError, "int64"),
        (lambda: kr.adaptive_avg_pool(X, -1), ValueError, "output_size=-1"),
        (lambda: kr.avg_pool_backward(DY, X.shape, 3), ValueError, r"input_shape.*2, 1, 1\)"),
        (lambda: kr.global_avg_pool_backward(DY, X.shape), ValueError, "dy has shape"),
        (lambda: kr.adaptive_avg_pool_backward(DY, (1, 2, 4)), ValueError, "input_shape.* 3 axes"),
        (lambda: kr.adaptive_avg_pool(X, 3, solver="pooling.global"), ValueError, "of adaptive"),
        (lambda: kr.avg_pool_backward(DY, (4, 4), 2), ValueError, "input_shape"),
        (lambda: kr.max_pool_backward(DY, DY, X.shape, 2), TypeError, "indices is float32"),
        (lambda: Pool(x=X.shape, kind="avg", window=2, indices=True), ValueError, "kind=max"),
        (lambda: Pool(x=X.shape, kind="avg", output_size=2, stride=1), ValueError, "leave out"),
    ],
)
def test_bad_arguments(call, error, message):
    with pytest.raises(error, match=message) as raised:
        call()
    assert isinstance(raised.value, kr.KernelryError)


@pytest.mark.parametrize(
    "text",
    [
        "pool x=1x64x112x112 kind=max window=3 stride=2 padding=1 indices=true layout=NHWC",
        "pool x=1x3x9x8 kind=avg window=3x2 stride=1 padding=0:1x2 count_include_pad=false",
        "pool x=8x2048x7x7 kind=avg output_size=1 dtype=float16",
        "pool_backward x=2x3x50 kind=max window=4 stride=3 dilation=2 ceil_mode=true",
    ],
)
def test_the_text_reads_back(text, registry):
    (problem,) = registry.reader.read(text)
    assert isinstance(problem, Pool | PoolBackward)
    assert str(problem) == text

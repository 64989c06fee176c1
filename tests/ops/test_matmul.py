"""kr.matmul: NumPy's rules, any strides, the epilogue, long sums and bad arguments."""

import ml_dtypes
import numpy as np
import pytest

import kernelry as kr
from differences import assert_gradient
from kernelry.problems import Matmul
from kernelry.solvers.registry import installed

RANDOM = np.random.default_rng(0)


def normal(*shape, dtype=np.float32):
    return RANDOM.standard_normal(shape).astype(dtype)


def assert_close(found, expected, tolerance=1e-5):
    assert found.shape == np.shape(expected)
    assert np.all(
        abs(found.astype("f8") - expected) <= tolerance * np.max(abs(expected), initial=1)
    )


@pytest.mark.parametrize(
    ("a", "b"),
    [
        ((7,), (7,)),
        ((7,), (7, 5)),
        ((6, 7), (7,)),
        ((7,), (3, 7, 5)),
        ((2, 3, 6, 7), (7,)),
        ((3, 6, 7), (7, 5)),
        ((6, 7), (3, 7, 5)),
        ((2, 1, 6, 7), (3, 7, 5)),
    ],
)
def test_shapes_follow_numpy(a, b):
    a, b = normal(*a), normal(*b)
    assert_close(kr.matmul(a, b), a.astype("f8") @ b)


def test_a_flag_transposes_like_a_view_and_leaves_a_vector_alone():
    a, b, x = normal(3, 7, 6), normal(5, 7), normal(7)
    flagged = kr.matmul(a, b, transpose_a=True, transpose_b=True)
    np.testing.assert_array_equal(flagged, kr.matmul(a.mT, b.T))
    assert_close(flagged, a.mT.astype("f8") @ b.T)
    assert_close(kr.matmul(b, x, transpose_b=True), b.astype("f8") @ x)


@pytest.mark.parametrize("bias", [(), (5,), (6, 1), (6, 5), (3, 1, 5), (3, 6, 5)])
def test_bias_and_residual_come_before_the_activation(bias):
    a, b, bias, residual = normal(3, 6, 7), normal(3, 7, 5), normal(*bias), normal(3, 5, 6).mT
    found = kr.matmul(a, b, bias, activation="relu", residual=residual)
    assert_close(found, np.maximum(a.astype("f8") @ b + bias + residual, 0))


def test_the_heads_of_attention_are_read_and_written_where_they_are():
    q, k, v = normal(2, 19, 3, 4, 8).transpose(2, 0, 3, 1, 4)
    scores, joined = kr.matmul(q, k.mT), np.empty((2, 19, 4, 8), np.float32)
    heads = joined.swapaxes(1, 2)
    assert kr.matmul(scores, v, out=heads) is heads
    assert_close(heads, q.astype("f8") @ k.mT @ v)


@pytest.mark.parametrize(
    "view",
    [
        lambda x: x[::-1, ::-1],
        lambda x: np.broadcast_to(x[0, 0], x.shape),
        lambda x: np.frombuffer(b"?" + x.tobytes(), x.dtype, offset=1).reshape(x.shape),
        lambda x: x.astype(">f4"),
        np.asfortranarray,
    ],
    ids=["reversed", "broadcast", "unaligned", "big-endian", "fortran"],
)
def test_odd_memory(view):
    a, b = view(normal(6, 7)), view(normal(7, 5))
    assert_close(kr.matmul(a, b), a.astype("f8") @ b)


@pytest.mark.parametrize("operand", ["a", "b", "residual"])
def test_out_may_be_an_input(operand):
    arrays = {name: normal(7, 7) for name in ("a", "b", "residual")}
    expected = arrays["a"].astype("f8") @ arrays["b"] + arrays["residual"]
    assert_close(kr.matmul(**arrays, out=arrays[operand]), expected)


def test_a_changed_operand_is_read_anew():
    a, b = normal(6, 7), normal(7, 5)
    first = kr.matmul(a, b)
    b *= 2
    np.testing.assert_array_equal(kr.matmul(a, b), 2 * first)


def test_relu_keeps_nan():
    a = np.array([[np.nan], [-np.inf]], np.float32)
    found = kr.matmul(a, np.ones((1, 1), np.float32), activation="relu")
    np.testing.assert_array_equal(found, [[np.nan], [0]])


def test_float16_is_summed_in_float32():
    a = np.zeros(5000, np.float16)
    a[[0, 1, -2, -1]] = 60000, 60000, -60000, -59968
    assert kr.matmul(a, np.ones_like(a)) == 32


@pytest.mark.parametrize("solver", ["matmul.panels", "matmul.dots"])
@pytest.mark.parametrize("columns", [1, 5])
def test_a_long_sum_does_not_drift(solver, columns):
    a, b = np.full((1, 1 << 22), 0.1, np.float32), np.ones((1 << 22, columns), np.float32)
    assert_close(kr.matmul(a, b, solver=solver), np.full((1, columns), 419430.4))


def test_empty_results_and_empty_sums():
    assert kr.matmul(normal(0, 6, 7), normal(7, 5)).shape == (0, 6, 5)
    assert kr.matmul(normal(0), normal(0)) == 0
    bias, residual = normal(5), normal(6, 5)[::-1]
    found = kr.matmul(normal(6, 0), normal(0, 5), bias, activation="relu", residual=residual)
    assert_close(found, np.maximum(bias + residual, 0))


@pytest.mark.parametrize(
    ("arguments", "error", "message"),
    [
        ({"b": normal(6, 5)}, ValueError, r"rows of 7 values meet columns of 6"),
        ({"transpose_b": True}, ValueError, r"rows of 7 values meet columns of 5"),
        ({"a": normal()}, ValueError, r"a has shape \(\)"),
        ({"b": normal(3, 7, 5)}, ValueError, r"a, \(2,\), and of b, \(3,\), do not broadcast"),
        ({"bias": normal(6)}, ValueError, r"bias has shape \(6,\).*such as \(5,\)"),
        ({"bias": normal(4, 2, 6, 5)}, ValueError, r"does not broadcast to the result's"),
        ({"residual": normal(5)}, ValueError, r"residual has shape \(5,\)"),
        ({"activation": "rilu"}, ValueError, r"activation='rilu' is unknown"),
        ({"b": normal(7, 5, dtype="f8")}, TypeError, r"b is float64"),
        ({"a": normal(6, 7, dtype="i4")}, TypeError, r"int32"),
        ({"transpose_a": "yes"}, TypeError, r"transpose_a='yes'"),
    ],
)
def test_a_bad_argument_is_named_before_anything_is_written(arguments, error, message):
    out = np.zeros((2, 6, 5), np.float32)
    with pytest.raises(error, match=message):
        kr.matmul(**{"a": normal(2, 6, 7), "b": normal(7, 5)} | arguments, out=out)
    assert not out.any()


@pytest.mark.parametrize(
    "text",
    [
        "matmul a=7 b=7 bias=()",
        "matmul a=197x192 b=768x192 transpose_b=true bias=768 activation=gelu residual=true",
        "matmul a=3x19x8 b=3x8x19 dtype=bfloat16 a_strides=8x24x1 y_strides=361x1x19",
    ],
)
def test_the_text_is_read_back(text):
    assert list(map(str, installed().reader.read(text))) == [text]


@pytest.mark.parametrize("transpose_a", [False, True])
@pytest.mark.parametrize("transpose_b", [False, True])
def test_the_gradients_are_the_products_that_are_listed(transpose_a, transpose_b):
    flags = {"transpose_a": transpose_a, "transpose_b": transpose_b}
    a = normal(2, *(3, 4)[:: -1 if transpose_a else 1], dtype="f8")
    b = normal(2, *(4, 5)[:: -1 if transpose_b else 1], dtype="f8")
    dy = normal(2, 3, 5, dtype="f8")
    arrays = {array.shape: array for array in (a, b, dy)}
    da, db = (
        kr.matmul(arrays[p.a], arrays[p.b], transpose_a=p.transpose_a, transpose_b=p.transpose_b)
        for p in Matmul(a=a.shape, b=b.shape, **flags).gradients()
    )
    assert_gradient(da, lambda a: kr.matmul(a, b, **flags), a, dy)
    assert_gradient(db, lambda b: kr.matmul(a, b, **flags), b, dy)


def test_the_gradients_of_a_layer_sum_over_the_batch():
    da, db, dbias = Matmul(a=(2, 3, 4), b=(5, 4), transpose_b=True, bias=(5,)).gradients()
    assert (da.y, db.y, db.terms) == ((6, 4), (5, 4), 6)
    assert (dbias.x, dbias.axes) == ((2, 3, 5), (0, 1))


@pytest.mark.parametrize(("dtype", "tolerance"), [(np.float32, 1e-5), (ml_dtypes.bfloat16, 1e-2)])
def test_a_layer_agrees_with_torch(torch, dtype, tolerance):
    kind = getattr(torch, np.dtype(dtype).name)
    x, w, bias = (torch.from_numpy(normal(*s)).to(kind) for s in [(2, 50, 96), (128, 96), (128,)])
    found = kr.matmul(x, w, bias, transpose_b=True, activation="gelu")
    functional = torch.nn.functional
    expected = functional.gelu(functional.linear(x.double(), w.double(), bias.double()))
    assert found.dtype == kind
    assert_close(found.double().numpy(), expected.numpy(), tolerance)

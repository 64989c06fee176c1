"""concat, shuffle, reorder, quantize and dequantize."""

import ml_dtypes
import numpy as np
import pytest
from numpy.testing import assert_array_equal

import kernelry as kr
from convolving import big_endian, channels_last, normal, unaligned_and_read_only
from differences import assert_gradient
from kernelry.problems import Shuffle
from kernelry.solvers.registry import installed


def any_bits(dtype, *shape):
    """Signalling NaNs and subnormals are among them."""
    size = np.dtype(dtype).itemsize
    raw = np.random.default_rng(0).choice(np.uint8([0, 1, 0x7F, 0x80, 0xF0, 0xFF]), (*shape, size))
    return (raw & 1 if dtype == "bool" else raw).view(dtype)[..., 0]


def assert_same_bits(found, expected):
    assert (found.shape, found.dtype) == (expected.shape, expected.dtype)
    assert found.tobytes() == expected.tobytes()


@pytest.mark.parametrize(
    "dtype", ["float32", "float64", "float16", ml_dtypes.bfloat16, "bool", "uint32", "int64"]
)
def test_copies_keep_every_bit(dtype):
    x = any_bits(dtype, 2, 18, 5, 7)
    last = kr.reorder(x, layout="NHWC")
    assert last.transpose(0, 2, 3, 1).flags.c_contiguous
    assert_same_bits(last, x)
    order = np.arange(18).reshape(2, 9).T.ravel()
    for each in x, last:
        assert_same_bits(kr.concat([each, each], 1), np.concatenate([x, x], 1))
        assert_same_bits(kr.shuffle(each, 2), x[:, order])


@pytest.mark.parametrize("odd", [big_endian, unaligned_and_read_only])
def test_a_copy_reads_any_array(odd):
    x = normal(3, 40)
    assert_array_equal(kr.reorder(odd(x)), x)


def test_offsets_have_64_bits():
    x = np.zeros(2**32 + 1, np.uint8)[:: 2**27]  # Pages that are not touched take no memory.
    x[:] = np.arange(33)
    assert_array_equal(kr.reorder(x), np.arange(33))


def test_a_layout_may_be_any_order_of_axes():
    x = normal(4, 5, 6)
    y = kr.reorder(x, layout=(2, 0, 1))
    assert y.transpose(2, 0, 1).flags.c_contiguous
    assert_array_equal(y, x)


@pytest.mark.parametrize("solver", ["concat", "concat_rows", "concat_runs"])
def test_64_members_of_which_some_are_empty(solver):
    arrays = [normal(40, at % 4, seed=at) for at in range(64)]
    found = kr.concat(arrays, -1, solver=f"elementwise.{solver}")
    assert_array_equal(found, np.concatenate(arrays, -1))


def test_empty_arrays():
    x, nothing = normal(2, 4), np.zeros(0, np.float32)
    assert_array_equal(kr.concat([nothing, x, nothing], 1), x)
    assert kr.concat([x[:0], x[:0]], 1).shape == (0, 8)
    assert kr.concat([nothing]).shape == (0,)
    assert kr.shuffle(x[:0], 2).shape == kr.quantize(x[:0], 0.5).shape == (0, 4)


def test_the_gradient_of_a_shuffle_is_a_shuffle():
    x, dy = normal(2, 6).astype("f8"), normal(2, 6, seed=1).astype("f8")
    (backward,) = Shuffle(x=x.shape, groups=2).gradients()
    assert_gradient(kr.shuffle(dy, backward.groups), lambda x: kr.shuffle(x, 2), x, dy)


@pytest.mark.parametrize("dtype", ["int8", "uint8", "int32"])
def test_halves_go_to_even_and_the_rest_saturates(dtype):
    x = np.float32([0.5, 1.5, 2.5, 2.51, np.nan, 3e9, np.inf, -3e9, -np.inf])
    low, high = np.iinfo(dtype).min, np.iinfo(dtype).max
    expected = np.array([0, 2, 2, 3, 0, high, high, low, low], dtype)
    assert_array_equal(kr.reorder(x, dtype=dtype), expected, strict=True)


@pytest.mark.parametrize("dtype", [np.float16, ml_dtypes.bfloat16])
def test_a_conversion_from_float64_rounds_once(dtype):
    halves = np.arange(int(ml_dtypes.finfo(dtype).max.view("u2")) + 1, dtype="u2").view(dtype)
    ties = (halves[:-1].astype("f8") + halves[1:].astype("f8")) / 2
    assert_same_bits(kr.reorder(np.nextafter(ties, 0), dtype=dtype), halves[:-1])
    assert_same_bits(kr.reorder(-np.nextafter(ties, np.inf), dtype=dtype), -halves[1:])
    assert_same_bits(kr.reorder(ties, dtype=dtype), ties.astype(dtype))
    special = kr.reorder(np.float64([np.nan, -np.inf, 1e300, 1e-300]), dtype=dtype)
    assert_array_equal(special.astype("f8"), [np.nan, -np.inf, np.inf, 0])


def test_a_conversion_to_bfloat16_keeps_subnormals():
    x = (np.arange(1 << 12, dtype="u4") << 12).view("f4")
    assert_same_bits(kr.reorder(x, dtype="bfloat16"), x.astype(ml_dtypes.bfloat16))


def test_a_zero_point_may_be_any_value_of_the_results_type():
    x = np.zeros((1, 2), np.float32)
    assert kr.quantize(x, 1, [0, 255]).tolist() == [[0, 255]]
    assert kr.quantize(x, 1, -128, dtype="int8").tolist() == [[-128, -128]]


def test_large_integers_stay_exact():
    x = np.int32([2**30 + 1, 2**31 - 1])
    assert_array_equal(kr.reorder(x, zero_point=2), [2**30 + 3, 2**31 - 1])


def test_an_image_is_normalised_and_made_planar():
    image = channels_last(any_bits("uint8", 1, 3, 9, 11))
    mean, scale = np.float32([124, 116, 104]), np.float32([0.017, 0.018, 0.019])
    y = kr.reorder(image, layout="NCHW", dtype=np.float32, source_zero_point=mean, scale=scale)
    assert y.flags.c_contiguous
    assert_array_equal(y, (image - mean[:, None, None]) * scale[:, None, None], strict=True)


def test_quantize_divides_and_rounds_before_it_adds():
    scale = np.float32(0.3)
    x = (np.arange(-140, 140, dtype=np.float32) + 0.5) * scale
    assert (np.rint(x / scale) != np.rint(x * (1 / scale))).any()
    expected = np.clip(np.rint(x / scale) + 3, -128, 127).astype(np.int8)
    assert_array_equal(kr.quantize(x, scale, np.int8(3)), expected, strict=True)


def test_quantize_and_dequantize_along_an_axis():
    x, scale, zero = np.float32([[-4, 2], [8, 900]]), np.float32([2, 4]), np.uint8([10, 200])
    whole = kr.quantize(x, scale, zero, axis=0)
    assert_array_equal(whole, np.uint8([[8, 11], [202, 255]]), strict=True)
    expected = np.float32([[-4, 2], [8, 220]])
    assert_array_equal(kr.dequantize(whole, scale, zero, axis=-2), expected, strict=True)


X = normal(2, 6, 4)


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda: kr.concat([X, X[:, :3]]), ValueError, r"\(2, 3, 4\).*along axis=0"),
        (lambda: kr.concat([X, X[0]]), ValueError, "cannot be joined"),
        (lambda: kr.concat([X], 3), ValueError, "axis=3.*use -3 to 2"),
        (lambda: kr.concat([X, X.astype("f8")]), TypeError, r"arrays\[1\] is float64"),
        (lambda: kr.shuffle(X, 4), ValueError, "groups=4 does not divide the 6"),
        (lambda: kr.shuffle(X, 0), ValueError, "groups=0"),
        (lambda: kr.reorder(X, layout="HWC"), ValueError, "layout='HWC'"),
        (lambda: kr.reorder(X, layout=(0, 1)), ValueError, "each of the 3 axes"),
        (lambda: kr.reorder(X, dtype="int64"), TypeError, "dtype='int64'.*int32"),
        (lambda: kr.reorder(X, scale=[1, 2]), ValueError, r"scale has shape \(2,\).*the 6"),
        (lambda: kr.reorder(X, scale=1j), TypeError, "scale"),
        (lambda: kr.quantize(X, [1, [2]]), ValueError, "scale is ragged"),
        (lambda: kr.quantize(X, 1, 300), ValueError, "zero_point has 300.*uint8; give 0 to 255"),
        (lambda: kr.quantize(X, 1, [128] * 6, dtype="int8"), ValueError, "-128 to 127"),
        (lambda: kr.quantize(X, None), TypeError, "scale=None"),
        (lambda: kr.quantize(X, 1, 0.5), TypeError, "zero_point is float64"),
        (lambda: kr.quantize(X, 1, dtype="float16"), TypeError, "float16.*int8"),
        (lambda: kr.dequantize(X, 1), TypeError, "float32.*int8"),
    ],
)
def test_bad_arguments_are_named(call, error, message):
    with pytest.raises(error, match=message):
        call()


@pytest.mark.parametrize(
    "text",
    [
        "binary a=2x3 b=() kind=mul activation=relu number=b",
        "sum x=2x3+3+() dtype=float16",
        "prelu x=2x3x4x5 slope=3 layout=NHWC",
        "concat x=2x3+2x0+2x5 axis=1 dtype=bool",
        "shuffle x=1x6x2 groups=3 x_strides=0x4x-1",
        "reorder x=1x3x8x8 to_layout=NCHW layout=NHWC",
        "reorder x=4x3 to_dtype=int8 scale=float32[4] zero_point=int8 axis=0 divide=true",
    ],
)
def test_the_text_is_read_back(text):
    (problem,) = installed().reader.read(text)
    assert str(problem) == text


def test_values_agree_with_torch(torch):
    x = torch.from_numpy(channels_last(normal(2, 12, 5, 7)))
    assert torch.equal(kr.shuffle(x, 3), torch.nn.functional.channel_shuffle(x, 3))
    assert torch.equal(kr.concat([x, x[:, :5]], 1), torch.cat([x, x[:, :5]], 1))
    assert torch.equal(kr.reorder(x, dtype=torch.bfloat16), x.bfloat16())

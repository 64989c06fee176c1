"""The key under which a call's plan is filed."""

import sys

import ml_dtypes
import numpy as np
import pytest

from kernelry.runtime.natives import natives

X = np.zeros((2, 3), "f")


def key(*options, x=X, out=None):
    return natives.key({"x": x}, out, *options)


def test_options_that_differ_in_value_type_or_nesting_have_different_keys():
    options = [None, True, False, 0, 1, -1, 2**40, 0.0, 1.0, "", "1", "é", "ab", (), [], {}]
    options += [(1,), [1], (1, 2), ((1, 2),), ((1,), 2), (1, (2,)), ("a", "b"), {"a": 1}, {"b": 1}]
    keys = [key(option) for option in options] + [key(1, 2), key()]
    assert None not in keys
    assert len(set(keys)) == len(keys)


def test_arrays_that_differ_in_shape_strides_or_type_have_different_keys():
    arrays = [X, X.T, X.T.copy(), X[:1], X[None], X[::-1], X[0, 0, ...], X.view("i"), X.view(">f")]
    arrays += [X.astype("e"), X.astype("h"), X.astype(ml_dtypes.bfloat16)]
    keys = [key(x=x) for x in arrays] + [key(out=X), natives.key({"y": X}, None)]
    assert None not in keys
    assert len(set(keys)) == len(keys)


def test_equal_calls_have_equal_keys():
    assert key("".join("ab"), [int("1000"), float("0.5")], x=X + 1) == key("ab", [1000, 0.5])


@pytest.mark.parametrize(
    "option", [X, np.int64(1), 2**64, "\ud800", "a" * 5000, [0] * 5000, object()], ids=type
)
def test_other_options_have_no_key(option):
    assert key(option) is key((1, [option])) is None


def test_subclasses_of_arrays_and_endless_lists_have_no_key():
    endless = []
    endless.append(endless)
    assert key(x=np.ma.array(X)) is key(endless) is None


def test_no_reference_is_kept_or_lost():
    options = [X.copy(), "text" * 9, 10**9]
    before = [sys.getrefcount(option) for option in options]
    for _ in range(1000):
        key(options[1:], x=options[0]), key(options)
    assert [sys.getrefcount(option) for option in options] == before


def test_an_array_is_free_just_if_numpy_sees_no_overlap():
    memory = np.zeros((6, 8))
    views = [memory[:2], memory[2:], memory[::-1, 3], memory[1, 7:], memory[2, 0, ...], X]
    views += [memory.view("e")[1, -1:], memory[1::-1, ::-2]]
    for array in views:
        for other in views:
            free = natives.is_free(array, (other,), (False,))
            assert free is not np.may_share_memory(array, other)


def test_a_free_array_is_writable_and_may_be_a_replaceable_one():
    assert natives.is_free(X, (X.copy(), X[...]), (False, True))
    assert not natives.is_free(X, (X, X), (False, True))
    assert not natives.is_free(X[:, 1:], (X[:, :2],), (True,))
    assert not natives.is_free(np.broadcast_to(X, X.shape), (), ())

"""What all operators do with the caller's arrays."""

import sys

import numpy as np
import pytest
from numpy.lib.stride_tricks import as_strided

import kernelry as kr
from kernelry.problems import Tensor
from kernelry.runtime.devices import cpu
from kernelry.runtime.natives import natives

X = np.arange(16, dtype="f").reshape(4, 4)


def test_running_statistics_may_interleave_but_not_coincide():
    both = np.zeros((4, 2), "f")
    kr.batch_norm_train(X, running_mean=both[:, 0], running_var=both[:, 1], momentum=1)
    np.testing.assert_allclose(both.T, [X.mean(0), X.var(0, ddof=1)], rtol=1e-6)
    same = np.zeros(4, "f")
    with pytest.raises(ValueError, match="running_mean overlaps running_var"):
        kr.batch_norm_train(X, running_mean=same, running_var=same)
    assert not same.any()


def test_an_out_with_several_elements_in_one_place_is_refused():
    with pytest.raises(ValueError, match="out is read-only or broadcast"):
        kr.activation(X, "relu", out=as_strided(np.zeros(7, "f"), (4, 4), (4, 4)))


@pytest.mark.parametrize("dtype", ["float16", "f2", "half", np.float16, np.dtype("e")], ids=str)
def test_a_type_can_be_named_as_in_numpy(dtype):
    assert kr.reorder(X, dtype=dtype).dtype == np.float16


def test_a_number_beyond_all_floats_is_refused():
    with pytest.raises(kr.ArgumentError, match="b is too large"):
        kr.binary(X, 10**400, "add")


@pytest.mark.parametrize("columns", [3, 3000, 3_000_000])
@pytest.mark.parametrize("step", [1, -2])
def test_a_new_array_has_its_strides_and_memory_of_its_own(columns, step):
    allocate = cpu().allocator(Tensor((2, columns), "float32", (step, 2 * step)))
    first, second = allocate(), allocate()
    first[...], second[...] = 1, 2
    assert (first.strides, first.shape) == ((4 * step, 8 * step), (2, columns))
    assert (first == 1).all()


def test_calls_keep_no_references_even_if_they_fail():
    x, made = X.copy(), X.copy()
    kr.activation(x, "relu")
    before = [sys.getrefcount(each) for each in (x, x.dtype, made)]
    for _ in range(100):
        result = kr.activation(x, "relu")
        with pytest.raises(ZeroDivisionError):
            natives.apply(lambda: made, lambda arrays: 1 / 0, {"x": x})
    assert sys.getrefcount(result) == 2
    del result
    assert [sys.getrefcount(each) for each in (x, x.dtype, made)] == before

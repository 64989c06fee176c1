"""Layouts, as they are read from strides."""

import pytest

from kernelry.problems import Tensor


def test_dense_strides():
    assert Tensor.dense((2, 3, 4, 5), "float32").strides == (60, 20, 5, 1)
    assert Tensor.dense((2, 3, 4, 5), "bfloat16", True).byte_strides == (120, 2, 30, 6)


@pytest.mark.parametrize("last", [False, True])
@pytest.mark.parametrize("shape", [(2, 3, 4), (1, 3, 4, 5), (2, 3, 1, 1), (2, 1, 4, 5), (1, 1, 1)])
def test_a_dense_array_needs_no_copy_in_the_layout_that_it_is_taken_for(shape, last):
    tensor = Tensor.dense(shape, "float32", last)
    assert tensor.matches(Tensor.dense(shape, "float32", tensor.channels_last))


def test_only_axes_of_one_element_may_differ_in_stride():
    dense = Tensor.dense((1, 3, 4), "float32")
    assert Tensor((1, 3, 4), "float32", (-7, 4, 1)).matches(dense)
    assert not Tensor((1, 3, 4), "float32", (12, 0, 1)).matches(dense)
    assert not Tensor((1, 3, 4), "float32", dense.strides, addressable=False).matches(dense)

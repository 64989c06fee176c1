"""The element-wise engine, where it cuts work into many tiles and tasks."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import kernelry as kr
from convolving import channels_last, normal
from kernelry.planning.map_tiles import Tiling
from kernelry.planning.nests import Nest
from kernelry.solvers.registry import installed
from kernelry.testing import check_solver


def test_loops_are_merged_in_the_first_operands_order():
    nest = Nest.of((2, 3, 1, 4, 5), {"y": (60, 1, 7, 15, 3), "bias": (0, 1, 0, 0, 0)})
    assert [(loop.size, *loop.strides.values()) for loop in nest.loops] == [(40, 3, 0), (3, 1, 1)]


@pytest.mark.parametrize(
    "text",
    [
        "binary a=3x100003 b=3x100003",
        "binary a=5x300x7x7 b=300x1x1",
        "binary a=4x3x90x91 b=4x3x1x1 layout=NHWC",
        "binary a=20001x3 b=20001x3 a_strides=4x1",
        "binary a=20001x9 b=20001x1",
        "binary a=2x150x301 b=2x150x301 b_strides=45150x1x150",
        "binary a=49x512 b=49x512 b_strides=1x49",
        "reorder x=2x3x150x151 to_layout=NHWC",
        "reorder x=2x3x150x151 to_layout=NCHW layout=NHWC",
        "reorder x=2x10x90x91 to_layout=NHWC",
        "concat x=30011x3+30011x5 axis=1",
        "concat x=701x100+701x1+701x37 axis=1 dtype=uint8",
        "concat x=2x70001+2x9001 axis=1 dtype=float64",
        "shuffle x=5003x24 groups=3",
    ],
)
def test_each_way_of_walking_conforms(text):
    assert check_solver("elementwise", installed().reader.read(text))


def test_results_that_bypass_the_caches():
    x = np.resize(normal(10007), (2, 32, 256, 257))
    last, unaligned = kr.reorder(x, layout="NHWC"), np.empty(x.size + 1, np.float32)[1:]
    assert_array_equal(last, x)
    assert_array_equal(kr.binary(x, x, "add", out=unaligned.reshape(x.shape)), 2 * x)
    rows = channels_last(x.reshape(2, 8, -1, 257))
    assert_array_equal(kr.shuffle(rows, 4), rows[:, [0, 2, 4, 6, 1, 3, 5, 7]])
    members = [x[:, :5].copy(), x.ravel()[1 : 2 * 256 * 257 + 1].reshape(2, 1, 256, 257), x]
    joined = kr.concat(members, 1, solver="elementwise.concat_runs")
    assert_array_equal(joined, np.concatenate(members, 1))


def test_many_transposed_inputs_are_read_element_by_element():
    """Transposing them all in registers would take far longer to compile."""
    first, *others = arrays = [normal(40, 40), *(normal(40, 40, seed=at).T for at in range(17))]
    strides = {"y": (40, 1), **{f"x{at}": (1, 40) for at in range(len(others))}}
    assert not Tiling.of(Nest.of(first.shape, strides), list(strides)[1:], 16).relays
    assert_array_equal(kr.sum(arrays), sum(arrays))


def test_short_runs_of_whole_lines_bypass_the_caches():
    x = np.resize(normal(10007), (140_000, 32))
    assert_array_equal(kr.concat([x, x], 1, solver="elementwise.concat_runs"), np.hstack([x, x]))

"""What all operations have in common: their text, layouts and strides."""

import itertools

import pytest

import kernelry as kr
from kernelry.problems import Operation
from kernelry.solvers.registry import installed
from kernelry.testing import draw_problems

PRIMITIVES = [
    name for name, kind in installed().problem_types.items() if issubclass(kind, Operation)
]


def read(text):
    (problem,) = installed().reader.read(text)
    return problem


@pytest.mark.parametrize("primitive", PRIMITIVES)
def test_what_is_printed_is_read_back(primitive):
    solver = installed().for_primitive(primitive)[0]
    for problem in itertools.islice(draw_problems(solver), 15):
        for each in problem, *problem.gradients():
            assert read(str(each)) == read(each.key) == each


@pytest.mark.parametrize(
    ("text", "same"),
    [
        ("max_pool x=1x1x4x4 window=2", "pool x=1x1x4x4 kind=max window=2x2 stride=2"),
        ("global_avg_pool_backward(x=(1, 2, 4))", "pool_backward x=1x2x4 kind=avg output_size=1"),
        ("softmax x=2x8 x_strides=8x1 axis=-1", "softmax x=2x8 axis=1"),
        ("softmax x=2x8x3x3 layout=0x2x3x1", "softmax x=2x8x3x3 layout=nhwc"),
    ],
)
def test_texts_that_mean_the_same(text, same):
    assert read(text) == read(same)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("max_pool x=1x1x4 window=2 kind=avg", "max_pool decides kind"),
        ("concat x=2x8,2x3 axis=1", r"join the arrays' shapes by \+"),
        ("softmax x=2x8 x_strides=1", "give a stride"),
        ("softmax x=2x8 y_strides=0x1", "several results in one place"),
        ("softmax x=2x8 a_strides=8x1", "use one of x_strides, y_strides"),
        ("softmax x=2x8 layout=0x0", "each of the 2 axes once"),
        ("softmax axis=1", "softmax needs x"),
    ],
)
def test_texts_that_are_refused(text, message):
    with pytest.raises(ValueError, match=message):
        read(text)


@pytest.mark.parametrize(
    ("text", "changed"),
    [
        ("softmax x=2x8", "softmax x=5x8"),
        ("concat x=2x8+2x3 axis=1", "concat x=5x8+5x3 axis=1"),
        ("sum x=2x8+1x8+8+2x1", "sum x=5x8+1x8+8+5x1"),
        ("binary a=2 b=2x2", "binary a=2 b=5x2"),
        ("matmul a=2x2 b=2x3", "matmul a=5x2 b=2x3"),
        ("matmul a=4x2 b=4x3 transpose_a=true", "matmul a=4x5 b=4x3 transpose_a=true"),
        ("matmul a=2x4x4 b=2x4x3", "matmul a=5x4x4 b=5x4x3"),
        ("fold_batch_norm w=2x3x1x1", "fold_batch_norm w=2x3x1x1"),
    ],
)
def test_another_batch(text, changed):
    assert read(text).with_batch(5) == read(changed)


def test_find_bears_results_that_are_undefined():
    assert kr.find("layer_norm x=50x1 eps=0")[0].verified

"""Loads and stores: masks, and the 16-bit types."""

import pkgutil

import numpy as np
import pytest

from convolving import normal
from kernelry import simd
from kernelry.problems import Tensor
from kernelry.problems.tensor import numpy_dtype
from kernelry.runtime.target import current_target
from kernelry.solvers import Kernel, NativeStep
from kernelry.testing.fences import fenced
from toy_steps import operand, run


def converted(values, dtype):
    x = fenced(values, Tensor.dense(values.shape, values.dtype.name), "end")
    y = fenced(0, Tensor.dense(values.shape, dtype), "end")
    arguments = {"x": operand("x", x), "y": operand("y", y), "count": len(x)}
    run([NativeStep(Kernel("toy_kernels:copy_kernel"), arguments)], x=x, y=y)
    return y


def test_a_masked_vector_touches_nothing_past_its_end():
    for count in range(1, 35):
        assert np.array_equal(converted(normal(count), "float32"), normal(count))


@pytest.mark.parametrize("dtype", ["float16", "bfloat16"])
def test_every_16_bit_value_widens_exactly(dtype):
    values = np.arange(1 << 16, dtype=np.uint16).view(numpy_dtype(dtype))
    np.testing.assert_array_equal(converted(values, "float32"), values.astype("float32"))


@pytest.mark.parametrize("dtype", ["float16", "bfloat16"])
def test_narrowing_rounds_to_nearest_even(dtype):
    ties = np.arange(1 << 20, dtype=np.uint32) << 12
    values = np.concatenate([ties - 1, ties, ties + 1]).view(np.float32)
    with np.errstate(all="ignore"):
        values = values[~(abs(values) < np.finfo("f").tiny)]  # Kernels treat subnormals as zero.
        expected = values.astype(numpy_dtype(dtype)).astype("float32")
    np.testing.assert_array_equal(converted(values, dtype).astype("float32"), expected)


def test_no_module_of_the_kit_hides_one_of_its_names():
    assert not {module.name for module in pkgutil.iter_modules(simd.__path__)} & {*simd.__all__}


@pytest.mark.skipif(not current_target().has("f16c"), reason="the tests above took that way")
def test_float16_needs_no_instructions_of_its_own(python):
    code = """
        import numpy as np
        import kernelry as kr

        ties = np.arange(1 << 20, dtype="u4") << 12
        singles = np.concatenate([ties - 1, ties, ties + 1]).view("f4")
        halves = np.arange(1 << 16, dtype="u2").view("f2")
        for x, dtype in (halves, "float32"), (singles, "float16"):
            with np.errstate(all="ignore"):
                found, expected = kr.reorder(x, dtype=dtype), x.astype(dtype)
            np.testing.assert_array_equal(found, expected)
            assert (np.signbit(found) == np.signbit(expected))[~np.isnan(x)].all()
    """
    python(code, KERNELRY_TARGET="x86-64-v2")

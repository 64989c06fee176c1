"""What the tests of convolution share."""

import contextlib

import numpy as np

import kernelry as kr
from kernelry.problems import ConvBackwardData, ConvBackwardWeights, ConvProblem
from kernelry.solvers.registry import installed

FAMILIES = "naive", "direct", "gemm", "implicit_gemm", "winograd", "fft"


def line(*values, dtype="float32"):
    return np.array(values, dtype).reshape(1, 1, -1)


def normal(*shape, seed=0):
    return np.random.default_rng([seed, *shape]).standard_normal(shape, np.float32)


def channels_last(array):
    return np.moveaxis(np.moveaxis(array, 1, -1).copy(), -1, 1)


def every_solver(x, w, bias=None, **options):
    """The results of the default choice and of each solver that accepts, plain and prepared."""
    results = {}
    for name in None, *(solver.name for solver in installed().for_primitive("conv")):
        may_refuse = name not in (None, "naive.conv")
        with contextlib.suppress(*[kr.ArgumentError] * may_refuse):
            results[f"{name}, plain"] = kr.conv(x, w, bias, solver=name, **options)
        with contextlib.suppress(*[kr.ArgumentError] * may_refuse):
            results[f"{name}, prepared"] = kr.Conv(w, bias, solver=name, **options)(x)
    return results


def every_family(function, *arguments, **options):
    """The results of the default choice and of each family that accepts."""
    return results_of([None, *FAMILIES], function, *arguments, **options)


def results_of(solvers, function, *arguments, **options):
    results = {}
    for name in solvers:
        try:
            results[name] = function(*arguments, solver=name, **options)
        except kr.ArgumentError as error:
            if name in (None, "naive") or not str(error).startswith("no solver serves"):
                raise
    return results


def reference(x, w, bias=None, residual=None, **options):
    fused = {"bias": bias is not None, "residual": residual is not None}
    problem = ConvProblem.of(x.shape, w.shape, **fused, **options)
    return problem.reference({"x": x, "w": w, "bias": bias, "residual": residual})["y"]


def data_gradient(dy, w, input_shape, **options):
    problem = ConvBackwardData(ConvProblem.of(input_shape, w.shape, **options))
    return problem.reference({"dy": dy, "w": w})["dx"]


def weight_gradient(x, dy, weight_shape, **options):
    problem = ConvBackwardWeights(ConvProblem.of(x.shape, weight_shape, **options))
    return problem.reference({"x": x, "dy": dy})["dw"]


def assert_close(found, expected, note=""):
    """Within 1e-4 of the largest finite value, and with the same NaNs and infinities."""
    expected = np.asarray(expected, np.float64)
    assert found.shape == expected.shape, note
    largest = abs(expected[np.isfinite(expected)]).max(initial=0)
    np.testing.assert_allclose(found, expected, rtol=0, atol=1e-4 * largest, err_msg=note)


def assert_all_give(expected, x, w, bias=None, **options):
    for how, found in every_solver(x, w, bias, **options).items():
        assert_close(found, expected, how)


def backwards(array):
    return np.flip(np.flip(array).copy())


def unaligned_and_read_only(array):
    return np.frombuffer(b"\0" + array.tobytes(), array.dtype, offset=1).reshape(array.shape)


def big_endian(array):
    return array.astype(">f4")


def with_gaps(array):
    return np.repeat(array, 2, axis=-1)[..., ::2]


def in_records(array):
    records = np.zeros(array.shape, [("tag", "u1"), ("value", "f4")])
    records["value"] = array
    return records["value"]


STORES = [backwards, unaligned_and_read_only, big_endian, with_gaps, in_records, np.asfortranarray]

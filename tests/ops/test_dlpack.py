"""Arrays that are not NumPy's."""

import numpy as np
import pytest

import kernelry as kr
from convolving import assert_close, channels_last, normal, reference

X, W, BIAS = normal(2, 8, 9, 11), normal(6, 8, 3, 3), normal(6)


class Foreign:
    """Speaks DLPack and nothing else."""

    def __init__(self, array, device=(1, 0)):
        self.__dlpack__, self.__dlpack_device__ = array.__dlpack__, lambda: device


@pytest.mark.parametrize("layout", [np.ascontiguousarray, channels_last, np.asfortranarray])
def test_any_dlpack_array_is_read(layout):
    x, w, bias = Foreign(layout(X)), Foreign(layout(W)), Foreign(BIAS)
    assert_close(kr.conv(x, w, bias), reference(X, W, BIAS))
    assert_close(kr.Conv(w, bias)(x), reference(X, W, BIAS))


def test_a_dlpack_array_is_written():
    memory = np.zeros((2, 6, 7, 9), "f")
    out = Foreign(memory)
    assert kr.conv(X, W, out=out) is out
    assert_close(memory, reference(X, W))


def test_an_array_on_a_device_without_a_plugin_is_refused():
    with pytest.raises(kr.ArgumentTypeError, match=r"w is on the device 7.*move it to the CPU"):
        kr.conv(X, Foreign(W, device=(7, 0)))


def test_an_array_that_cannot_be_exported_is_refused():
    with pytest.raises(kr.ArgumentTypeError, match="Foreign cannot be read"):
        kr.conv(Foreign(X.astype(">f4")), W)

"""PyTorch's tensors, and PyTorch as an independent oracle."""

import numpy as np
import pytest

import kernelry as kr
from convolving import assert_close, normal, reference
from kernelry.problems.activations import ACTIVATIONS


@pytest.fixture
def tensors(torch):
    return [torch.from_numpy(a) for a in (normal(2, 8, 9, 11), normal(6, 8, 3, 3), normal(6))]


@pytest.mark.parametrize("rank", [1, 2, 3])
@pytest.mark.parametrize(
    "options",
    [{}, {"stride": 2, "padding": 3}, {"dilation": 2, "padding": "same"}, {"groups": 4}],
    ids=str,
)
def test_arguments_mean_what_they_mean_to_torch(torch, rank, options):
    x, w = normal(2, 8, *[7] * rank), normal(12, 8 // options.get("groups", 1), *[3] * rank)
    arrays = x, w, normal(12)
    theirs = getattr(torch.nn.functional, f"conv{rank}d")
    expected = theirs(*(torch.from_numpy(a).double() for a in arrays), **options).numpy()
    np.testing.assert_allclose(reference(*arrays, **options), expected, atol=1e-12)
    assert_close(kr.conv(*map(torch.from_numpy, arrays), **options).numpy(), expected)


@pytest.mark.parametrize("name", ACTIVATIONS)
def test_activations_mean_what_they_mean_to_torch(torch, name):
    x = np.linspace(-12, 12, 481)
    expected = getattr(torch.nn.functional, name)(torch.from_numpy(x)).numpy()
    np.testing.assert_allclose(ACTIVATIONS[name](x), expected, atol=1e-14)


@pytest.mark.parametrize("dtype", ["float32", "float64", "float16", "bfloat16"])
def test_a_tensor_gets_a_tensor_of_its_type_and_layout(torch, tensors, dtype):
    x, w, bias = (tensor.to(getattr(torch, dtype)) for tensor in tensors)
    x = x.contiguous(memory_format=torch.channels_last)
    expected = torch.nn.functional.conv2d(x.double(), w.double(), bias.double())
    for y in kr.conv(x, w, bias), kr.Conv(w, bias)(x):
        assert y.dtype == x.dtype
        assert y.is_contiguous(memory_format=torch.channels_last)
        assert (y - expected).abs().max() <= 1e-2 * expected.abs().max()


def test_a_tensor_is_written(torch, tensors):
    out = torch.zeros(2, 6, 7, 9)
    assert kr.conv(*tensors, out=out) is out
    assert torch.equal(out, kr.conv(*tensors))


def test_a_gradient_is_not_cut_off_silently(torch, tensors):
    x, w, _ = tensors
    expected, parameter = kr.conv(x, w), torch.nn.Parameter(w)
    with pytest.raises(kr.ArgumentTypeError, match=r"w requires a gradient.*w\.detach\(\)"):
        kr.conv(x, parameter)
    with torch.no_grad():
        assert torch.equal(kr.conv(x, parameter), expected)
    assert_close(kr.Conv(parameter)(x).numpy(), expected.numpy())


@pytest.mark.parametrize("convert", [lambda x: x.to_sparse(), lambda x: x.to("meta")])
def test_a_tensor_without_plain_memory_is_refused(tensors, convert):
    with pytest.raises(kr.ArgumentTypeError):
        kr.conv(convert(tensors[0]), tensors[1])


def test_torchs_threads_are_shared_and_left_as_they_were(torch, python):
    python("""
        import os, signal, threading, numpy as np, torch
        from toy_steps import meet

        torch.set_num_threads(2)
        tiny = torch.from_numpy(np.full(1 << 20, 1e-40, "f"))
        assert (tiny * 2).all()
        for threads in 2, 3:
            assert sorted(meet(threads)[1]) == list(range(threads))
        assert threading.active_count() == 1
        assert torch.get_num_threads() == 2
        assert (tiny * 2).all()

        if not os.fork():  # Here torch's threads are gone, and waiting for them would hang.
            signal.alarm(60)
            os._exit(sorted(meet(2)[1]) != [0, 1])
        assert os.wait()[1] == 0
    """)


def test_torch_learns_that_out_was_written(torch):
    a, out = torch.ones(1, 1, 1, requires_grad=True), torch.ones(1, 1, 1)
    loss = (a * out).sum()
    kr.conv(torch.ones(1, 1, 3), torch.ones(1, 1, 3), out=out)
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        loss.backward()

"""What only a real GPU can show: streams, graphs, foreign arrays, and huge offsets."""

from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np
import pytest
import torch

import kernelry as kr

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")

LONG_WAIT = 200_000_000  # cycles


def random(*shape: int) -> torch.Tensor:
    return torch.randn(shape, device="cuda")


def assert_right(y: Any, x: torch.Tensor, w: torch.Tensor) -> None:
    exact = torch.conv2d(x.double().cpu(), w.double().cpu())
    assert (y.cpu() - exact).abs().max() <= 1e-5 * exact.abs().max()


@pytest.fixture
def x() -> torch.Tensor:
    return random(2, 16, 9, 9)


@pytest.fixture
def w() -> torch.Tensor:
    return random(8, 16, 3, 3)


@pytest.mark.parametrize("layout", [torch.contiguous_format, torch.channels_last])
def test_the_result_has_the_device_and_layout_of_x(x: Any, w: Any, layout: Any) -> None:
    x = x.contiguous(memory_format=layout)
    for y in kr.conv(x, w), kr.Conv(w)(x):
        assert y.device == x.device and y.is_contiguous(memory_format=layout)
        assert_right(y, x, w)


def test_views_and_unaligned_arrays(x: Any, w: Any) -> None:
    unaligned = random(x.numel() + 1)[1:].view(2, 9, 9, 16).permute(0, 3, 1, 2)
    for view in x[:, :, ::2], x[:1].expand_as(x), unaligned:
        assert_right(kr.conv(view, w), view, w)
    out = random(2 * 8 * 7 * 7 + 1)[1:].view(2, 8, 7, 7)
    assert kr.conv(x, w, out=out) is out
    assert_right(out, x, w)
    assert kr.conv(x[:0], w).shape == (0, 8, 7, 7)


def test_out_may_be_the_input(x: Any) -> None:
    w, before = random(16, 16, 1, 1), x.clone()
    assert_right(kr.conv(x, w, out=x), before, w)


def test_mixed_devices_and_float64_are_refused(x: Any, w: Any) -> None:
    with pytest.raises(TypeError, match="w is on cpu, but the other arrays are on cuda:0"):
        kr.conv(x, w.cpu())
    with pytest.raises(TypeError, match="x is on cuda:0, but the other arrays are on cpu"):
        kr.Conv(w.cpu())(x)
    with pytest.raises(ValueError, match="got float64"):
        kr.conv(x.double(), w.double())


def test_work_is_queued_on_the_current_stream_and_the_host_goes_on(x: Any, w: Any) -> None:
    layer, late, stream = kr.Conv(w), torch.zeros_like(x), torch.cuda.Stream()
    with torch.cuda.stream(stream):
        torch.cuda.synchronize()
        layer(late), kr.conv(late, w)
        torch.cuda._sleep(LONG_WAIT)
        late.copy_(x)
        results = layer(late), kr.conv(late, w)
        assert not stream.query()
    stream.synchronize()
    for y in results:
        assert_right(y, x, w)


def test_calls_can_be_captured_in_a_graph(x: Any, w: Any) -> None:
    layer, graph = kr.Conv(w), torch.cuda.CUDAGraph()
    layer(x), kr.conv(x, w)
    with torch.cuda.graph(graph):
        results = layer(x), kr.conv(x, w)
    x.normal_()
    graph.replay()
    for y in results:
        assert_right(y, x, w)


@pytest.mark.filterwarnings("ignore:a solver was skipped")
def test_a_layer_does_not_pack_inside_a_graph(x: Any, w: Any) -> None:
    layer = kr.Conv(w)
    capture = torch.cuda.graph(torch.cuda.CUDAGraph())
    with pytest.raises(kr.KernelryError, match="before capturing"), capture:
        layer(x + 1)
    assert_right(layer(x), x, w)


def test_a_chain_of_layers_waits_for_each_result() -> None:
    """Kernels are launched early, so this would show one that reads too soon."""
    shift = torch.eye(64, device="cuda").roll(1, 0).view(64, 64, 1, 1).half()
    x = random(16, 64, 32, 32).half().contiguous(memory_format=torch.channels_last)
    layer, graph = kr.Conv(shift), torch.cuda.CUDAGraph()
    y = layer(x)
    with torch.cuda.graph(graph):
        for _ in range(63):
            y = layer(y)
    graph.replay()
    assert torch.equal(x, y)


def test_threads_share_a_layer(x: Any, w: Any) -> None:
    layer, inputs = kr.Conv(w), [torch.randn_like(x) for _ in range(32)]
    with ThreadPoolExecutor(4) as pool:
        for x, y in zip(inputs, pool.map(layer, inputs)):
            assert_right(y, x, w)


@pytest.mark.parametrize("own_stream", [False, True])
def test_cupy_arrays_stay_in_order_on_their_stream(x: Any, w: Any, own_stream: bool) -> None:
    cupy = pytest.importorskip("cupy")
    with cupy.cuda.Stream(non_blocking=True) if own_stream else cupy.cuda.Stream.null:
        images, filters = cupy.asarray(x.cpu().numpy()), cupy.asarray(w.cpu().numpy())
        out = cupy.zeros_like(kr.conv(images, filters))
        assert isinstance(kr.Conv(filters)(images), cupy.ndarray)
        for given in None, out:
            torch.cuda._sleep(LONG_WAIT)
            assert_right(torch.tensor(kr.conv(images, filters, out=given).get()), x, w)
        assert_right(torch.tensor(kr.conv(images[..., ::-1], filters).get()), x.flip(3), w)
        with pytest.raises(ValueError, match="out is read-only"):
            kr.conv(images, filters, out=out[..., ::-1])


def test_offsets_beyond_32_bits(gpu: Any) -> None:
    if gpu.memory < 24 << 30:
        pytest.skip("needs 24 GiB")
    x = torch.zeros((1, 8, 2**28 + 5), dtype=torch.float16, device="cuda")
    x[0, 7, -1] = 1
    y = kr.conv(x, torch.arange(8 * 8 * 2, device="cuda").view(8, 8, 2).half())
    np.testing.assert_array_equal(y[0, :, -1].cpu(), np.arange(15, 128, 16))
    assert not y[..., :-1].any()

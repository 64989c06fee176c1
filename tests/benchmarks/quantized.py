"""A prepared layer of 8-bit integers beside ONNX Runtime's QLinearConv."""

import math

import numpy as np

import kernelry as kr
from tests.benchmarks.timing import best_times, pause_for_threads


def _session(layer, constants, channels_last):
    """Channels last, the optimiser cancels these transpositions against those that it adds."""
    import onnxruntime
    from onnx import TensorProto, helper, numpy_helper

    ends = ("planes", "result") if channels_last else ("x", "y")
    nodes = [
        helper.make_node(
            "QLinearConv",
            [ends[0], *constants],
            [ends[1]],
            strides=layer.stride,
            pads=[pair[end] for end in (0, 1) for pair in layer.padding],
            dilations=layer.dilation,
            group=layer.groups,
        )
    ]
    shape, spatial = layer.x, range(1, layer.rank + 1)
    if channels_last:
        shape = layer.x[0], *layer.x[2:], layer.x[1]
        back = [0, *(axis + 1 for axis in spatial), 1]
        nodes = [
            helper.make_node("Transpose", ["x"], ["planes"], perm=[0, layer.rank + 1, *spatial]),
            *nodes,
            helper.make_node("Transpose", ["result"], ["y"], perm=back),
        ]
    graph = helper.make_graph(
        nodes,
        "layer",
        [helper.make_tensor_value_info("x", TensorProto.UINT8, shape)],
        [helper.make_tensor_value_info("y", TensorProto.UINT8, None)],
        [numpy_helper.from_array(np.asarray(values), name) for name, values in constants.items()],
    )
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 13)], ir_version=9)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = kr.get_num_threads()
    return onnxruntime.InferenceSession(model.SerializeToString(), options)


def against_onnxruntime(layer):
    random = np.random.default_rng(0)
    x = random.integers(0, 256, layer.x, np.uint8)
    w = random.integers(-64, 64, layer.w, np.int8)  # Larger ones saturate the peer's AVX2 sums.
    bias = random.integers(-999, 999, len(w), np.int32)
    scale = np.float32(random.uniform(0.005, 0.01, len(w)) / math.sqrt(w[0].size))
    constants = {
        "x_scale": np.float32(1),
        "x_zero": np.uint8(120),
        "w": w,
        "w_scale": scale,
        "w_zero": np.zeros(len(w), np.int8),
        "y_scale": np.float32(1),
        "y_zero": np.uint8(128),
        "bias": bias,
    }
    ours = kr.Conv(
        w,
        bias,
        **{name: getattr(layer, name) for name in ("stride", "padding", "dilation", "groups")},
        quantization=kr.Quantization(x_zero=120, scale=scale, y_zero=128),
    )
    first, last = (_session(layer, constants, channels_last) for channels_last in (False, True))
    pixels = np.moveaxis(x, 1, -1).copy()
    view = np.moveaxis(pixels, -1, 1)
    contestants = [
        lambda: first.run(None, {"x": x})[0],
        lambda: last.run(None, {"x": pixels})[0],
        lambda: ours(x),
        lambda: ours(view),
    ]
    for call in contestants[2:]:
        np.testing.assert_allclose(call().astype(int), contestants[0](), rtol=0, atol=1)
    times = best_times(contestants, pause_for_threads(), rivals=2)
    return min(times[:2]) / min(times[2:])

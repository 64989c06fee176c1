"""Manifests, and the ids that they give out."""

import tomllib
from pathlib import Path

import pytest

from kernelry.solvers import ids

ROOT = Path(__file__).parents[2]

# Users keep these in scripts and databases. Add lines; never change or delete one.
BLOCKS = {
    "naive": 1,
    "direct": 2,
    "gemm": 3,
    "implicit_gemm": 4,
    "winograd": 5,
    "fft": 6,
    "batchnorm": 7,
    "pooling": 8,
    "activation": 9,
    "matmul": 10,
    "normalization": 11,
    "elementwise": 12,
    "reduction": 13,
    "resampling": 14,
}
RELEASED = {
    1001: "naive.conv",
    1002: "naive.conv_backward_data",
    1003: "naive.conv_backward_weights",
    1004: "naive.conv_backward_bias",
    2001: "direct.channelwise",
    2002: "direct.stem",
    2003: "direct.planar",
    2004: "direct.channelwise_backward_weights",
    2005: "direct.planar_backward_weights",
    2006: "direct.channelwise_backward_data",
    2007: "direct.stem_backward_data",
    2008: "direct.planar_backward_data",
    3001: "gemm.pointwise",
    3002: "gemm.im2col",
    3003: "gemm.planes",
    3004: "gemm.pointwise_backward_weights",
    3005: "gemm.im2col_backward_weights",
    3006: "gemm.col2im",
    3007: "gemm.backward_bias",
    3008: "gemm.dot_backward_weights",
    3009: "gemm.amx_backward_weights",
    3010: "gemm.planes_backward_data",
    3011: "gemm.scatter",
    4001: "implicit_gemm.indirect",
    4002: "implicit_gemm.indirect_backward_weights",
    4003: "implicit_gemm.indirect_backward_data",
    4004: "implicit_gemm.pairs",
    4005: "implicit_gemm.dot",
    4006: "implicit_gemm.amx",
    4007: "implicit_gemm.dot_backward_data",
    4008: "implicit_gemm.amx_backward_data",
    5001: "winograd.fused",
    5002: "winograd.multipass",
    5003: "winograd.fused_backward_data",
    5004: "winograd.multipass_backward_data",
    5005: "winograd.fused_backward_weights",
    6001: "fft.tiled",
    6002: "fft.tiled_backward_data",
    6003: "fft.tiled_backward_weights",
    7001: "batchnorm.train_spatial_single",
    7002: "batchnorm.train_spatial_multiple",
    7003: "batchnorm.train_per_activation",
    7004: "batchnorm.backward_spatial_single",
    7005: "batchnorm.backward_spatial_multiple",
    7006: "batchnorm.backward_per_activation",
    7007: "batchnorm.inference",
    7008: "batchnorm.fold",
    8001: "pooling.channels",
    8002: "pooling.channels_backward",
    8003: "pooling.rows",
    8004: "pooling.rows_backward",
    8005: "pooling.windows",
    8006: "pooling.windows_backward",
    8007: "pooling.scatter_backward",
    8008: "pooling.global",
    8009: "pooling.global_backward",
    8010: "pooling.transposed",
    8011: "pooling.transposed_backward",
    9001: "activation.packed",
    9002: "activation.strided",
    9003: "activation.packed_backward",
    9004: "activation.strided_backward",
    10001: "matmul.panels",
    10002: "matmul.dots",
    10003: "matmul.pairs",
    10004: "matmul.amx",
    11001: "normalization.softmax",
    11002: "normalization.log_softmax",
    11003: "normalization.softmax_backward",
    11004: "normalization.log_softmax_backward",
    11005: "normalization.layer_norm",
    11006: "normalization.layer_norm_backward",
    12001: "elementwise.binary",
    12002: "elementwise.sum",
    12003: "elementwise.prelu",
    12004: "elementwise.concat",
    12005: "elementwise.shuffle",
    12006: "elementwise.reorder",
    12007: "elementwise.concat_rows",
    12008: "elementwise.shuffle_rows",
    12009: "elementwise.concat_runs",
    13001: "reduction.reduce",
    13002: "reduction.prelu_backward",
    14001: "resampling.channels",
    14002: "resampling.rows",
    14003: "resampling.channels_backward",
    14004: "resampling.rows_backward",
    988_762_698_713_001: "cuda.implicit_gemm",
}


def test_the_families_keep_their_blocks():
    manifest = Path(ids.__file__).with_name("ids.toml")
    assert list(tomllib.loads(manifest.read_text())["families"].items()) == list(BLOCKS.items())


def test_every_line_of_our_manifests_is_pinned():
    manifests = [*ROOT.glob("plugins/*/src/*/ids.toml"), *ROOT.glob("contrib/*/src/*/ids.toml")]
    entries = [entry for path in manifests for entry in ids.read_manifest(path)[1]]
    assert sorted((entry.id, entry.name) for entry in entries) == sorted(RELEASED.items())


def test_an_outside_family_has_a_fixed_block_whose_ids_are_exact_in_json():
    assert ids.block_of("acme") == 559_071_604_103
    blocks = {ids.block_of(f"vendor{number}") for number in range(2000)}
    assert len(blocks) == 2000
    assert min(blocks) > max(BLOCKS.values())
    assert (max(blocks) + 1) * ids.BLOCK < 2**53


@pytest.mark.parametrize(
    ("family", "lines", "message"),
    [
        ("acme", '{number = 0, name = "a"}', "number=0 must be from 1 to 999"),
        ("acme", '{number = 1000, name = "a"}', "number=1000"),
        ("acme", '{number = true, name = "a"}', "number=True"),
        ("acme", '{name = "a"}', "number=None"),
        ("acme", '{number = 1, name = "a.b"}', "name='a.b'"),
        ("acme", '{number = 1, name = "a"}, {number = 1, name = "b"}', "acme.b repeats"),
        ("acme", '{number = 1, name = "a"}, {number = 2, name = "a"}', "acme.a repeats"),
        ("acme", '{number = 1, name = "a", removed = true}, {number = 1, name = "b"}', "repeats"),
        ("Acme Inc", "", "family='Acme Inc'"),
    ],
)
def test_a_bad_manifest_is_refused(family, lines, message, tmp_path):
    path = tmp_path / "ids.toml"
    path.write_text(f'family = "{family}"\nsolvers = [{lines}]')
    with pytest.raises(ValueError, match=message) as caught:
        ids.read_manifest(path)
    assert str(path) in str(caught.value)

"""Direct convolution, for layers with too few channels in a group to make a good matrix."""

from pathlib import Path

from kernelry.solvers import hookimpl


@hookimpl
def get_manifest() -> Path:
    return Path(__file__).with_name("ids.toml")


@hookimpl
def get_primitives() -> list[str]:
    return ["conv", "conv_backward_weights", "conv_backward_data"]


@hookimpl
def get_solvers() -> list[object]:
    from kernelry.planning.backward_data import BackwardData
    from kernelry_direct.channelwise.solvers import Channelwise, ChannelwiseBackwardData
    from kernelry_direct.channelwise.weights import ChannelwiseBackwardWeights
    from kernelry_direct.planar.solvers import Planar, PlanarBackwardWeights
    from kernelry_direct.stem import Stem

    return [
        Channelwise(),
        Stem(),
        Planar(),
        ChannelwiseBackwardWeights(),
        PlanarBackwardWeights(),
        ChannelwiseBackwardData(),
        BackwardData(Stem()),
        BackwardData(Planar()),
    ]

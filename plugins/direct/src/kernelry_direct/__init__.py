"""Direct convolution, for layers with too few channels in a group to make a good matrix."""

from pathlib import Path

from kernelry.planning.backward_data import BackwardData
from kernelry.solvers import hookimpl
from kernelry_direct.channelwise.solvers import Channelwise, ChannelwiseBackwardData
from kernelry_direct.channelwise.weights import ChannelwiseBackwardWeights
from kernelry_direct.planar.solvers import Planar, PlanarBackwardWeights
from kernelry_direct.stem import Stem


@hookimpl
def get_manifest() -> Path:
    return Path(__file__).with_name("ids.toml")


@hookimpl
def get_solvers() -> list[object]:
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

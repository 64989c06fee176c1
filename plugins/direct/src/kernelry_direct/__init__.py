"""Direct convolution, for layers with too few channels in a group to make a good matrix."""

from pathlib import Path

from kernelry.solvers import hookimpl
from kernelry_direct.channelwise import Channelwise
from kernelry_direct.planar import Planar
from kernelry_direct.stem import Stem


@hookimpl
def get_manifest() -> Path:
    return Path(__file__).with_name("ids.toml")


@hookimpl
def get_solvers() -> list[object]:
    return [Channelwise(), Stem(), Planar()]

"""The solvers of last resort: any problem, by its definition."""

from pathlib import Path

from kernelry.solvers import hookimpl


@hookimpl
def get_manifest() -> Path:
    return Path(__file__).with_name("ids.toml")


@hookimpl
def get_primitives() -> list[str]:
    return ["conv", "conv_backward_data", "conv_backward_weights", "conv_backward_bias"]


@hookimpl
def get_solvers() -> list[object]:
    from kernelry_naive.solver import Naive

    directions = "", "_backward_data", "_backward_weights", "_backward_bias"
    return [Naive(f"conv{direction}") for direction in directions]

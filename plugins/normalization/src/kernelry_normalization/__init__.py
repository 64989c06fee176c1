"""Softmax, log-softmax and layer normalisation, with their gradients."""

from pathlib import Path
from typing import Any

from kernelry.planning.group_solver import GroupSolver
from kernelry.solvers import hookimpl
from kernelry_normalization import layer_norm, softmax


@hookimpl
def get_manifest() -> Path:
    return Path(__file__).with_name("ids.toml")


@hookimpl
def get_solvers() -> list[object]:
    plans: dict[str, Any] = {
        "softmax": softmax.forward,
        "log_softmax": softmax.logarithm,
        "softmax_backward": softmax.backward,
        "log_softmax_backward": softmax.backward,
        "layer_norm": layer_norm.forward,
        "layer_norm_backward": layer_norm.backward,
    }
    return [GroupSolver(f"normalization.{name}", name, plan) for name, plan in plans.items()]

"""Batch normalisation, for training and inference."""

from pathlib import Path

from kernelry.solvers import hookimpl


@hookimpl
def get_manifest() -> Path:
    return Path(__file__).with_name("ids.toml")


@hookimpl
def get_primitives() -> list[str]:
    return ["batch_norm", "batch_norm_train", "batch_norm_backward", "fold_batch_norm"]


@hookimpl
def get_solvers() -> list[object]:
    from kernelry_batchnorm.solvers import SOLVERS

    return [*SOLVERS]

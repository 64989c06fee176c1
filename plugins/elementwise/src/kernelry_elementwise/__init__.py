"""Arithmetic between arrays, and copies into other orders and types."""

from pathlib import Path

from kernelry.solvers import hookimpl


@hookimpl
def get_manifest() -> Path:
    return Path(__file__).with_name("ids.toml")


@hookimpl
def get_primitives() -> list[str]:
    return ["binary", "sum", "prelu", "concat", "shuffle", "reorder"]


@hookimpl
def get_solvers() -> list[object]:
    from kernelry_elementwise import picking, runs, solvers

    return [
        solvers.BinarySolver(),
        solvers.SumSolver(),
        solvers.PreluSolver(),
        solvers.ConcatSolver(),
        solvers.ShuffleSolver(),
        solvers.ReorderSolver(),
        picking.ConcatRows(),
        picking.ShuffleRows(),
        runs.ConcatRuns(),
    ]

"""Some solvers need instructions that the machine under the tests may lack."""

import pytest

from kernelry.problems import ConvBackwardData, ConvBackwardWeights, ConvProblem, Integers, Matmul
from kernelry.solvers.registry import installed
from kernelry.tuning.choose import context_for

SPECIAL = (
    "implicit_gemm.dot",
    "implicit_gemm.amx",
    "gemm.dot",
    "gemm.amx",
    "matmul.pairs",
    "matmul.amx",
)
"""How their names begin."""

_HALF = ConvProblem.of((1, 8, 8), (8, 8, 3), dtype="bfloat16", channels_last=True)
_BYTES = ConvProblem.of((1, 8, 8), (8, 8, 3), dtype="uint8", integers=Integers("int8"))
_PRODUCT = Matmul(a=(8, 8), b=(8, 8), dtype="bfloat16")
_PROBES = _HALF, _BYTES, ConvBackwardData(_HALF), ConvBackwardWeights(_HALF), _PRODUCT


def skip_unless_it_runs_here(name):
    if name.startswith(SPECIAL):
        (solver,) = installed().select(name)
        probes = [problem for problem in _PROBES if problem.primitive == solver.primitive]
        verdicts = [solver.is_applicable(problem, context_for(problem)) for problem in probes]
        if not any(verdicts):
            pytest.skip(str(verdicts[0]))

"""The conformance kit: checks any solver, ours or a third party's, against kernelry's promises.

A whole test is `check_solver("acme.fast3x3")`. To go back to one failure, pass its problem too.
"""

from kernelry.testing.cases import Case, Effort
from kernelry.testing.conformance import ConformanceError, check_solver
from kernelry.testing.draw import draw_problems

__all__ = ["Case", "ConformanceError", "Effort", "check_solver", "draw_problems"]

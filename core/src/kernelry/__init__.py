"""Deep-learning operators, each served by competing solvers. `import kernelry as kr`.

The stub beside this file lists the names. Each is imported when it is first used.
"""

import types

import lazy_loader

from kernelry import solvers
from kernelry.solvers.registry import installed
from kernelry.solvers.solver import Solver

__getattr__, _, _lazy_names = lazy_loader.attach_stub(__name__, __file__)
__all__ = [*_lazy_names, "solvers"]


class _Solvers(types.ModuleType):
    """`kr.solvers` is both a package and a function. A plain function would hide the package."""

    def __call__(self) -> list[Solver]:
        """The installed solvers, in the registry's order."""
        return installed().solvers


solvers.__class__ = _Solvers


def __dir__() -> list[str]:
    return sorted(__all__)

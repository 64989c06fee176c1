"""The hooks that a plugin and its solvers implement. Mark each with `@hookimpl`.

Hooks run while a problem is planned, once, and never while it runs. An implementation may leave
out the parameters that it does not need. One that raises is reported and skipped.
"""

from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any

import attrs
import pluggy

from kernelry.problems import Problem
from kernelry.solvers.context import Context
from kernelry.solvers.refusal import Verdict
from kernelry.solvers.solution import Solution

if TYPE_CHECKING:
    from kernelry.runtime.device import Device

hookimpl = pluggy.HookimplMarker("kernelry")
_hookspec = pluggy.HookspecMarker("kernelry")(firstresult=True)


@attrs.frozen
class Notation:
    """A way to write problems down."""

    name: str

    read: Callable[[str], Iterable[Problem] | None]
    """The problems in one line; None if the line is in another notation; or an `ArgumentError`."""


@attrs.frozen
class DeviceKind:
    """A kind of device that a plugin adds."""

    name: str
    """What problems and solvers call it."""

    dlpack_types: tuple[int, ...]
    """The device types by which DLPack arrays say that they are on such a device."""

    open: Callable[[int | None], "Device"]
    """The device of an index, or the current one. A `KernelryError` says what is missing."""


class PluginHooks:
    """Implemented by the module that an entry point of the group `kernelry` names.

    That module is imported by every first call, so it leaves Numba or Triton to its kernels.
    """

    @_hookspec
    def get_manifest(self) -> Path | None:
        """The plugin's `ids.toml`, which numbers its solvers. Needed if it has any."""

    @_hookspec
    def get_primitives(self) -> Iterable[str] | None:
        """Those of its solvers. Then `get_solvers` is called only once one of them is needed, and
        programs that need none do not wait for what it imports."""

    @_hookspec
    def get_solvers(self) -> Iterable[object] | None:
        """Objects that implement `SolverHooks`."""

    @_hookspec
    def get_problem_types(self) -> Iterable[type[Problem]] | None:
        """New primitives. Their text is then read like that of the built-in ones."""

    @_hookspec
    def get_notations(self) -> Iterable[Notation] | None:
        """Further ways to write a problem, for the commands and for `kr.find`."""

    @_hookspec
    def get_device_kinds(self) -> Iterable[DeviceKind] | None:
        """Devices other than the CPU."""

    @_hookspec
    def get_databases(self) -> Iterable[Path] | None:
        """Read-only tuning databases. The user's own records take precedence."""


class SolverHooks:
    """Implemented by a solver: an object without state, with these attributes.

    name       "family.solver", as the manifest lists it. It keys tuning records: never change it.
    primitive  The problems that it is asked about, such as "conv".
    device     The kind of device that it runs on. Default: "cpu".
    version    Raise it when stored timings and configs no longer hold. Default: 1.
    exact      False if it mixes values across windows, as Winograd does. Such a solver gets a wider
               tolerance, and keeps the locality promise through a fallback. Default: True.
    falls_back Whether its solutions have a fallback, so that it cannot be one. Default: not exact.
    extras     The problems' `extras` that it heeds, such as "residual". It is never asked about a
               problem that has others. Default: none.

    A solver is tunable if it implements `get_default_config`. A config is an instance of a frozen
    attrs class whose fields are ints, strings, bools or tuples of those.
    """

    @_hookspec
    def is_applicable(self, problem: Problem, context: Context) -> Verdict | None:
        """True, which commits the solver to a right result, or a `Refusal`. Required.

        The other hooks are called only with problems that were accepted, and none is empty.
        """

    @_hookspec
    def get_solution(self, problem: Problem, context: Context, config: Any) -> Solution | None:
        """The steps that solve the problem. Required. `config` is None unless it is tunable.

        For one config, the result must not depend on `context.threads`, to the last bit.
        """

    @_hookspec
    def get_default_config(self, problem: Problem, context: Context) -> Any:
        """A valid config, found without timing anything."""

    @_hookspec
    def is_valid_config(
        self, problem: Problem, context: Context, config: Any
    ) -> Verdict | bool | None:
        """True, or a `Refusal`. Guards against stored configs, which may be from anywhere.

        Default: whether it is the default config or in the search space.
        """

    @_hookspec
    def get_search_space(self, problem: Problem, context: Context) -> Iterator[Any] | None:
        """The configs for the core's searcher to try."""

    @_hookspec
    def search(self, problem: Problem, context: Context, measure: Callable[[Any], float]) -> Any:
        """The best config, by the solver's own method. It replaces the core's searcher.

        `measure(config)` verifies and times one; it returns seconds, or infinity if that failed.
        """

    @_hookspec
    def get_workspace_size(self, problem: Problem, context: Context, config: Any) -> int | None:
        """Bytes of scratch memory. Default: those of the solution's buffers.

        Implement it if a Python step allocates memory by itself.
        """

    @_hookspec
    def estimate_seconds(self, problem: Problem, context: Context, config: Any) -> float | None:
        """The expected time, packing included unless `context.prepared`; on a CPU, on one core.

        It ranks solvers when the database has no record. Solvers without one come last until
        Find has timed them.
        """

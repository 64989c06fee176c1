"""Toy solvers whose times come from a pretend clock, so that no test depends on the machine."""

import collections
import time
from types import SimpleNamespace

import attrs
import pytest

from kernelry.runtime.cpu import Cpu
from kernelry.solvers import PythonStep, Refusal, Solution, hookimpl, operands, shared


@attrs.frozen
class Tile:
    size: int


@pytest.fixture
def clock(monkeypatch):
    """Only toy solvers move it. `runs` counts the runs of each."""
    clock = SimpleNamespace(now=0.0, runs=collections.Counter())

    def stopwatch(self, run, repeats):
        start = clock.now
        run()
        return clock.now - start

    monkeypatch.setattr(Cpu, "time", stopwatch)
    monkeypatch.setattr(time, "monotonic", lambda: clock.now)
    return clock


@pytest.fixture
def toy(clock):
    """`toy(name, seconds, ...)`: a right solver, unless `spoil(x, y)` does harm after it.

    With a dict of seconds by tile size it is tunable, and the first size is its default. `packing`
    and `workspace` may then be such dicts too. Further keywords are hooks.
    """

    def make(name, seconds=1e-3, *, estimate=None, packing=0, workspace=0, spoil=None, **more):
        def of(values, config):
            return values.get(config.size, 0) if isinstance(values, dict) else values

        def spend(duration):
            clock.now += duration

        def get_solution(problem, config):
            def run(y, scratch=None, **inputs):
                clock.runs[name] += 1
                spend(of(seconds, config))
                y[...] = problem.reference(inputs)["y"]
                if spoil:
                    spoil(inputs["x"], y)

            arguments, pack = operands(problem), of(packing, config)
            if size := of(workspace, config):
                arguments["scratch"] = shared("scratch", size, "uint8")
            prepare = [PythonStep(spend, {"duration": pack})] if pack else []
            return Solution([PythonStep(run, arguments)], prepare)

        hooks = {
            "is_applicable": lambda: True,
            "get_solution": get_solution,
            "estimate_seconds": lambda: estimate,
        }
        if isinstance(seconds, dict):
            hooks["get_default_config"] = lambda: Tile(next(iter(seconds)))
            hooks["get_search_space"] = lambda: map(Tile, seconds)
        traits = {key: more.pop(key) for key in ("version", "exact") if key in more}
        if reason := more.pop("refuses", None):
            hooks["is_applicable"] = lambda: Refusal(reason)
        marked = {hook: hookimpl(function) for hook, function in (hooks | more).items()}
        return SimpleNamespace(name=f"toy.{name}", primitive="conv", **traits, **marked)

    make.Tile = Tile
    return make


@pytest.fixture
def only(registry, install):
    """Makes these toys the only solvers, in place of any from an earlier call."""

    def replace(*solvers, **answers):
        registry.__init__()
        install(*solvers, **answers)

    return replace

"""The kit passes a sound solver, and catches each kind of fault that is planted in it."""

import ctypes

import attrs
import numpy as np
import pytest

from kernelry.problems import ConvProblem
from kernelry.solvers import (
    PythonStep,
    Solution,
    hookimpl,
    operands,
    packed,
    private,
    require,
    shared,
    table,
)
from kernelry.testing import ConformanceError, Effort, check_solver

QUICK = Effort(problems=8)


@attrs.frozen
class Config:
    variant: int


@attrs.frozen
class Planted:
    """Computes the reference from packed weights. Then, in one config, it calls `fault`."""

    fault: object
    name = "toy.planted"
    primitive = "conv"

    @hookimpl
    def is_applicable(self, problem):
        return require(problem, dtype="float32", rank=1, bias=False, activation=None)

    @hookimpl
    def get_default_config(self):
        return Config(0)

    @hookimpl
    def get_search_space(self):
        return map(Config, range(3))

    @hookimpl
    def get_solution(self, problem, context, config):
        def run(**arrays):
            arrays["y"][...] = problem.reference({"x": arrays["x"], "w": arrays["copy"]})["y"]
            if config.variant == 2:
                self.fault(threads=context.threads, **arrays)

        buffers = operands(problem) | {"copy": packed("copy", problem.w)}
        extras = {"scratch": shared("scratch", 5), "own": private("own", 5), "steps": table([1, 2])}
        pack = PythonStep(np.copyto, {"dst": buffers["copy"], "src": buffers["w"]})
        return Solution([PythonStep(run, buffers | extras)], [pack])


def test_a_sound_solver_passes_with_every_config_plain_and_prepared(install):
    install(Planted(lambda **_: None))
    cases = check_solver("toy", effort=Effort(problems=2, cases=1))
    assert {(case.config.variant, case.prepared) for case in cases} == {
        (variant, prepared) for variant in range(3) for prepared in (False, True)
    }


def findings(install, fault, problems=None):
    install(Planted(fault))
    with pytest.raises(ConformanceError) as caught:
        check_solver("toy.planted", problems, effort=QUICK)
    return str(caught.value)


ONE = [ConvProblem.of((2, 3, 40), (4, 3, 3), padding=1)]


@pytest.mark.parametrize("name", ["x", "w", "y", "copy", "scratch", "own", "steps"])
@pytest.mark.parametrize("past_the_end", [False, True])
def test_a_read_of_one_byte_outside_any_array(install, name, past_the_end):
    def stray(**arrays):
        ctypes.string_at(
            arrays[name].ctypes.data + (arrays[name].nbytes if past_the_end else -1), 1
        )

    assert findings(install, stray, ONE).splitlines() == [
        f'toy.planted {{"variant": 2}}, {how}, on "conv x=2x3x40 w=4x3x3 padding=1": '
        "it crashed the process (SIGSEGV: it read or wrote outside an array)"
        for how in ("plain", "prepared")
    ]


def slightly_wrong(y, **_):
    y.flat[-1] += 5e-5 * max(1, abs(y).max())


def reads_shared_scratch(y, scratch, **_):
    y += 0 * scratch[0]


def reads_private_scratch(y, own, **_):
    y += 0 * own[0]


def modifies_its_input(x, **_):
    x.flat[0] = 0


def modifies_its_packed_weights(copy, **_):
    copy.flat[0] = 0


def depends_on_threads(y, threads, **_):
    if threads == 3:
        y[...] = np.nextafter(y, 9)


def spreads_nan(y, **_):
    y[...] = np.nan if np.isnan(y).any() else y


def turns_inf_into_nan(y, **_):
    y[np.isinf(y)] = np.nan


def swallows_nan(y, **_):
    y[np.isnan(y)] = 0


def rounds_as_coarsely_as_its_largest_value(y, **_):
    largest = abs(y[np.isfinite(y)]).max(initial=0)
    y[...] = (y + largest) - largest


def raises(**_):
    raise KeyError("tile")


@pytest.mark.parametrize(
    ("fault", "finding"),
    [
        (slightly_wrong, "on ordinary data, 1 of"),
        (reads_shared_scratch, "is nan, not"),
        (reads_private_scratch, "is nan, not"),
        (modifies_its_input, "it modified x"),
        (modifies_its_packed_weights, "it modified copy"),
        (depends_on_threads, "its bits changed on 3 threads"),
        (spreads_nan, "] = nan, "),
        (turns_inf_into_nan, "inf, "),
        (swallows_nan, "is 0, not nan"),
        (rounds_as_coarsely_as_its_largest_value, "on data with "),
        (raises, "it raised KeyError: 'tile'"),
    ],
)
def test_a_planted_fault_is_found_in_its_config_alone(install, fault, finding):
    found = findings(install, fault)
    assert finding in found
    assert all(line.startswith('toy.planted {"variant": 2}') for line in found.splitlines())


@attrs.frozen
class Altered:
    """One of our own solvers, with something done to its steps."""

    solver: object
    alter: object
    name, primitive, exact = "toy.altered", "conv", False

    @hookimpl
    def is_applicable(self, problem, context):
        return self.solver.is_applicable(problem, context)

    @hookimpl
    def get_solution(self, problem, context):
        config = self.solver.default_config(problem, context)
        solution = self.solver.solution(problem, context, config)
        return attrs.evolve(solution, steps=self.alter(solution.steps))


def test_a_native_kernel_that_does_one_task_too_many(install, registry):
    def overrun(steps):
        return [attrs.evolve(step, tasks=step.tasks + 1) for step in steps]

    install(Altered(*registry.select("naive.conv"), overrun))
    with pytest.raises(ConformanceError, match="SIGSEGV"):
        check_solver("toy", ONE)


def test_winograd_without_its_fallback(install, registry):
    install(Altered(*registry.select("winograd.fused"), lambda all: [s for s in all if not s.when]))
    with pytest.raises(ConformanceError, match="on data with"):
        check_solver("toy", [ConvProblem.of((1, 64, 28, 28), (64, 64, 3, 3), padding=1)])


def test_an_output_that_is_never_written(install):
    class Idle(Planted):
        @hookimpl
        def get_solution(self):
            return Solution([])

    install(Idle(None))
    with pytest.raises(ConformanceError, match=r"320 of 320 values are wrong: y\[0, 0, 0\] is nan"):
        check_solver("toy", ONE)


def test_a_config_that_the_solver_itself_rejects(install):
    class Fickle(Planted):
        @hookimpl
        def is_valid_config(self, config):
            return config.variant != 1

    install(Fickle(lambda **_: None))
    with pytest.raises(ConformanceError, match=r'config \{"variant": 1\} is not valid'):
        check_solver("toy", ONE)


def test_a_check_that_would_run_nothing_does_not_pass(install):
    install(Planted(None))
    with pytest.raises(ValueError, match="accepts none of the problems"):
        check_solver("toy", [ConvProblem.of((1, 1, 3, 3), (1, 1, 3, 3))])

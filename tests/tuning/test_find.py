"""Find and config search."""

import numpy as np
import pytest

import kernelry as kr
from kernelry.problems import ConvProblem
from kernelry.runtime.cpu import Cpu
from kernelry.solvers import Solution
from kernelry.tuning.choose import choose, context_for

PROBLEM = ConvProblem.of((1, 2, 6), (3, 2, 3))

pytestmark = pytest.mark.filterwarnings("error")


def chosen(prepared=False):
    return choose(PROBLEM, context_for(PROBLEM, prepared=prepared))


def names(results):
    return [result.solver.removeprefix("toy.") for result in results]


def test_the_ranking_is_stored_and_measured_again_only_by_force(only, toy, clock):
    only(toy("slow", 2e-3), toy("fast", 1e-3), toy("shy", refuses="no"))
    first = kr.find(str(PROBLEM))
    assert [(r.solver, r.seconds, r.verified) for r in first] == [
        ("toy.fast", 1e-3, True),
        ("toy.slow", 2e-3, True),
    ]
    clock.runs.clear()
    assert [(r.seconds, r.source) for r in kr.find(PROBLEM)] == [
        (r.seconds, "database") for r in first
    ]
    assert not clock.runs
    assert kr.find(PROBLEM, force=True)[0].source == "measured"


@pytest.mark.parametrize(
    ("fault", "note"),
    [
        ({"spoil": lambda x, y: np.multiply(y, 1.0001, out=y)}, "wrong result"),
        ({"spoil": lambda x, y: x.fill(0)}, "changed its input x"),
        ({"spoil": lambda x, y: 1 / 0}, "ZeroDivisionError"),
        ({"get_solution": lambda: Solution([])}, "did not write"),
        ({"get_solution": lambda: 1 / 0}, "failed in get_solution"),
    ],
)
def test_a_faulty_solver_never_wins_and_its_failure_stays_visible(only, toy, fault, note):
    only(toy("first", 3e-3, estimate=1e-4), toy("bad", estimate=2e-4, **fault), toy("last", 2e-3))
    for results in kr.find(PROBLEM), kr.find(PROBLEM):
        assert names(results) == ["last", "first", "bad"]
        assert (results[2].status, results[2].verified) == ("failed", False)
        assert note in results[2].note
    assert chosen().solver.name == "toy.last"


def test_a_solver_that_failed_serves_only_when_no_other_can(only, toy):
    only(toy("bad", estimate=1e-4, spoil=lambda x, y: y.fill(0)), toy("good"))
    kr.find(PROBLEM, solver="toy.bad")
    assert chosen().solver.name == "toy.good"
    with pytest.warns(kr.KernelryWarning, match="failed in Find: wrong result"):
        choose(PROBLEM, context_for(PROBLEM), "toy.bad")


def test_an_inexact_solver_gets_the_wider_tolerance(only, toy):
    def spoil(x, y):
        y *= 1.00005

    only(toy("mixing", spoil=spoil, exact=False), toy("exact", spoil=spoil))
    assert [r.verified for r in kr.find("conv x=1x16x99 w=8x16x3")] == [True, False]


def test_a_saturating_activation_neither_hides_faults_nor_invents_them(only, toy):
    def rounding(x, y):
        y += 2e-5  # Within the promise for sums of about 8, of which tanh shows no more than 1.

    only(toy("fair", spoil=rounding), toy("signs", spoil=lambda x, y: np.sign(y, out=y)))
    results = kr.find("conv x=1x64x8x8 w=8x64x3x3 activation=tanh")
    assert [(r.solver, r.verified) for r in results] == [("toy.fair", True), ("toy.signs", False)]


@pytest.mark.parametrize("dtype", ["float64", "float16", "bfloat16"])
def test_every_type_verifies(only, toy, dtype):
    only(toy("a"))
    assert kr.find(f"conv x=2x4x5x5 w=3x4x3x3 bias=true layout=NHWC dtype={dtype}")[0].verified


def test_hopeless_candidates_are_dropped_early(only, toy, clock):
    only(toy("endless", 500, estimate=1e3), toy("slow", 0.1), toy("fast", estimate=1e-3))
    fast, slow, endless = kr.find(PROBLEM)
    assert (fast.status, slow.status, endless.status) == ("timed", "dropped", "dropped")
    assert (slow.verified, endless.verified, endless.seconds) == (True, False, None)
    assert (clock.runs["slow"], clock.runs["endless"]) == (4, 0)  # Checked and timed, twice.


def test_a_busy_spell_does_not_pick_the_winner(only, toy, clock):
    def busy(x, y):
        clock.now += 1e-3 if clock.runs["unlucky"] <= 5 else 0

    only(toy("unlucky", 1e-3, spoil=busy), toy("lucky", 1.2e-3))
    assert names(kr.find(PROBLEM)) == ["unlucky", "lucky"]


def test_one_tuning_serves_plain_calls_and_prepared_layers(only, toy):
    only(toy("a", {1: 5e-3, 2: 3e-3, 3: 1e-3}, packing={2: 1e-3, 3: 4e-3}))
    assert [(r.config["size"], r.seconds, r.prepared_seconds) for r in kr.tune(PROBLEM)] == [
        (2, 4e-3, 3e-3),
        (3, 5e-3, 1e-3),
    ]
    assert (chosen().config.size, chosen(prepared=True).config.size) == (2, 3)


def test_find_tries_the_default_of_either_use(only, toy):
    def default(context):
        return toy.Tile(1 + context.prepared)

    only(toy("a", {1: 2e-3, 2: 1e-3, 3: 1e-4}, get_default_config=default))
    assert kr.find(PROBLEM)[0].config == {"size": 2}
    assert chosen().config.size == 2


@pytest.mark.parametrize("part", [{"solver": "toy.slow"}, {"limit": 1}, {"workspace_limit": 0}])
def test_a_partial_find_never_passes_for_a_whole_one(only, toy, part):
    only(toy("slow", 2e-3, estimate=2e-3), toy("fast", estimate=1e-3, workspace=64))
    assert names(kr.find(PROBLEM, **part)) == ["slow"]
    assert (chosen().solver.name, chosen().source) == ("toy.fast", "estimate")
    assert names(kr.find(PROBLEM)) == ["fast", "slow"]


def test_an_interrupted_find_stores_nothing(only, toy, home):
    def interrupt(x, y):
        raise KeyboardInterrupt

    only(toy("a"), toy("b", spoil=interrupt))
    with pytest.raises(KeyboardInterrupt):
        kr.find(PROBLEM)
    assert not (home / "tuning.sqlite").exists()


def test_a_search_runs_once_and_a_later_find_keeps_its_config(only, toy, clock):
    only(toy("a", {1: 3e-3, 2: 1e-3, 3: 2e-3}))
    assert kr.find(PROBLEM)[0].config == {"size": 1}
    assert kr.tune(PROBLEM)[0].config == {"size": 2}
    assert kr.find(PROBLEM, force=True)[0].config == {"size": 2}
    assert kr.tune(PROBLEM)[0].source == "database"
    assert kr.tune(PROBLEM, force=True)[0].source == "measured"


def test_a_search_that_the_budget_ended_is_taken_up_again(only, toy):
    only(toy("a", {size: 1 - size / 100 for size in range(40)}))
    assert 0 < kr.tune(PROBLEM, budget=20)[0].config["size"] < 39
    assert kr.tune(PROBLEM)[0].config == {"size": 39}


def test_a_search_starts_with_the_best_estimates(only, toy):
    seconds = {size: 1 - size / 100 for size in range(40)}
    only(toy("a", seconds, estimate_seconds=lambda config: seconds[config.size]))
    assert kr.tune(PROBLEM, budget=10)[0].config == {"size": 39}


def test_a_wrong_config_never_wins(only, toy):
    solver = toy("a", {1: 2e-3, 2: 1e-3})

    def solve(problem, config):
        return solver.get_solution(problem, config) if config.size == 1 else Solution([])

    only(toy("a", {1: 2e-3, 2: 1e-3}, get_solution=solve))
    assert [(r.config["size"], r.status) for r in kr.tune(PROBLEM)] == [(1, "timed"), (2, "failed")]
    assert chosen().config.size == 1


def test_a_solvers_own_search_measures_through_the_core(only, toy):
    def search(measure):
        return min(map(toy.Tile, (9, 3, 2)), key=measure)  # The first is not valid.

    only(toy("a", {1: 3e-3, 2: 2e-3, 3: 1e-3}, search=search))
    assert [r.config for r in kr.tune(PROBLEM)] == [{"size": 3}]


def test_a_search_that_raises_leaves_the_default(only, toy):
    only(toy("a", {1: 1e-3}, search=lambda: 1 / 0))
    timed, failed = kr.tune(PROBLEM)
    assert timed.verified
    assert "failed in search" in failed.note
    assert (chosen().config.size, chosen().source) == (1, "database")


def test_kernels_are_compiled_together_before_any_runs(only, toy, clock, monkeypatch):
    seen = []
    monkeypatch.setattr(Cpu, "precompile", lambda _, s: seen.append((len(s), clock.runs.total())))
    only(toy("a"), toy("b"), toy("c"))
    kr.find(PROBLEM)
    assert seen == [(6, 0)]  # Three solvers, in two uses.


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: kr.find("conv x=100000x1000x1000x1000 w=1x1000x1x1"), "GiB"),
        (lambda: kr.find("conv x=0x1x4 w=1x1x1"), "nothing to time"),
        (lambda: kr.find(PROBLEM, solver="nobody"), "not installed"),
        (lambda: kr.find(PROBLEM, limit=0), "limit=0"),
        (lambda: kr.find(7), "pass a Problem or its text"),
        (lambda: kr.tune(PROBLEM, budget=float("nan")), "budget=nan"),
        (lambda: kr.tune(PROBLEM, budget="1"), "budget='1'"),
    ],
)
def test_bad_requests_get_a_clear_error(call, message):
    with pytest.raises(kr.KernelryError, match=message):
        call()

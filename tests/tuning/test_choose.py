"""What a call runs, before and after Find."""

import attrs
import numpy as np
import pytest

import kernelry as kr
from kernelry.problems import ConvProblem
from kernelry.solvers import Kernel, NativeStep, Solution, require
from kernelry.tuning.choose import choose, context_for

PROBLEM = ConvProblem.of((1, 2, 6), (3, 2, 3))
X, W = np.ones(PROBLEM.x, np.float32), np.ones(PROBLEM.w, np.float32)
MUCH = 1 << 30

pytestmark = pytest.mark.filterwarnings("error")


def chosen(solver=None, **context):
    return choose(PROBLEM, context_for(PROBLEM, **context), solver)


def test_the_best_estimate_wins_and_nothing_runs_or_is_stored(only, toy, clock, home):
    only(toy("unknown"), toy("slow", estimate=2), toy("fast", estimate=1), toy("tie", estimate=1))
    choice = chosen()
    assert (choice.solver.name, choice.source, choice.seconds) == ("toy.fast", "estimate", 1)
    assert not clock.runs
    assert not (home / "tuning.sqlite").exists()


def test_solver_is_a_name_an_id_or_a_family(only, toy):
    only(toy("a", estimate=1), toy("b", estimate=2))
    b = kr.solvers()[1]
    assert [chosen(s).solver.name for s in (b.name, b.id, "toy")] == ["toy.b", "toy.b", "toy.a"]


def test_when_all_refuse_the_error_gives_their_reasons(only, toy):
    only(toy("a", refuses="needs luck"), toy("b", refuses="needs time"))
    with pytest.raises(ValueError, match=r"toy\.a: needs luck; toy\.b: needs time"):
        kr.conv(X, W)


@pytest.mark.parametrize(
    "hooks",
    [
        {"is_applicable": lambda: 1 / 0},
        {"estimate_seconds": lambda: "soon"},
        {"get_solution": lambda: None},
        {"get_solution": lambda: Solution([NativeStep(Kernel("no_such_module:kernel"), {})])},
    ],
)
def test_a_broken_solver_costs_one_warning_and_the_next_serves(only, toy, hooks):
    only(toy("broken", estimate=1, **hooks), toy("sound", estimate=2))
    with pytest.warns(kr.KernelryWarning, match=r"toy\.broken") as caught:
        results = [kr.conv(X, W), kr.Conv(W)(X), kr.conv(X[..., :4], W)]
    assert len(caught) == 1
    assert all((result == 6).all() for result in results)


def test_workspace_limits(only, toy):
    only(toy("greedy", estimate=1, workspace=MUCH), toy("modest", estimate=2, workspace=64))
    assert chosen().solver.name == "toy.modest"
    assert chosen("toy.greedy").solver.name == "toy.greedy"
    assert chosen(workspace_limit=MUCH).solver.name == "toy.greedy"
    with pytest.raises(ValueError, match="needs 64 bytes of workspace, over the limit of 63"):
        chosen("toy.modest", workspace_limit=63)


def test_limits_apply_to_stored_configs_too(only, toy):
    kr.set_num_threads(1)
    only(toy("a", {1: 2e-3, 2: 1e-3}, workspace={2: 3 << 20}))
    kr.tune(PROBLEM, solver="toy.a")
    assert chosen("toy.a").config.size == 2
    assert chosen("toy.a", workspace_limit=0).config.size == 1
    assert chosen().config.size == 1


def test_a_find_changes_calls_that_were_already_planned(only, toy, clock):
    only(toy("boaster", 2e-3, estimate=1e-4), toy("quiet", 1e-3))
    layer = kr.Conv(W)
    kr.conv(X, W), layer(X)
    assert clock.runs == {"boaster": 2}
    kr.find(PROBLEM)
    clock.runs.clear()
    kr.conv(X, W), layer(X)
    assert clock.runs == {"quiet": 2}
    assert chosen().source == "database"


def test_records_hold_for_one_thread_count_and_solver_version(only, toy):
    kr.set_num_threads(1)
    only(toy("boaster", 2e-3, estimate=1e-4), toy("quiet", 1e-3))
    kr.find(PROBLEM)
    kr.set_num_threads(2)
    assert chosen().source == "estimate"
    kr.set_num_threads(1)
    only(toy("boaster", 2e-3, estimate=1e-4), toy("quiet", 1e-3, version=2))
    assert (chosen().solver.name, chosen().source) == ("toy.boaster", "database")


def test_records_of_an_uninstalled_solver_are_ignored_but_kept(only, toy):
    both = toy("slow", 2e-3, estimate=1), toy("fast", 1e-3)
    only(*both)
    kr.find(PROBLEM)
    only(both[0])
    assert [result.solver for result in kr.find(PROBLEM, force=True)] == ["toy.slow"]
    assert chosen().solver.name == "toy.slow"
    only(*both)
    assert chosen().solver.name == "toy.fast"


def test_a_stored_config_that_is_no_longer_valid_gives_way_to_the_default(only, toy):
    only(toy("a", {1: 2e-3, 2: 1e-3}))
    kr.tune(PROBLEM)
    only(toy("a", {1: 2e-3, 3: 1.5e-3}))
    assert (chosen().config.size, chosen().source) == (1, "estimate")
    assert kr.tune(PROBLEM)[0].config == {"size": 3}


@pytest.mark.parametrize(("mode", "size"), [("fast", None), ("find", 1), ("TUNE", 2)])
def test_find_modes(only, toy, clock, monkeypatch, mode, size):
    only(toy("boaster", 3e-3, estimate=1e-4), toy("tunable", {1: 2e-3, 2: 1e-3}))
    monkeypatch.setenv("KERNELRY_FIND_MODE", mode)
    assert (kr.conv(X, W) == 6).all()
    clock.runs.clear()
    assert chosen().config == (size and toy.Tile(size))
    assert not clock.runs


def test_sub_plans_end_and_time_nothing(only, toy, clock, monkeypatch):
    def same(problem, context):
        return context.plan(problem)

    def larger(problem, context):
        return context.plan(attrs.evolve(problem, x=(problem.x[0] + 1, *problem.x[1:])))

    only(
        toy("same", estimate=1, get_solution=same),
        toy("larger", estimate=2, get_solution=larger),
        toy("real", estimate=3),
    )
    monkeypatch.setenv("KERNELRY_FIND_MODE", "tune")
    assert context_for(PROBLEM).plan(PROBLEM).steps
    assert not clock.runs


def test_an_exact_plan_goes_by_the_estimates_of_exact_solvers(only, toy):
    only(
        toy("mixing", 3e-3, estimate=1e-4, exact=False, workspace=1),
        toy("likely", 2e-3, estimate=2e-4, workspace=2),
        toy("fastest", 1e-3, estimate=3e-4, workspace=3),
    )
    kr.find(PROBLEM)
    context = context_for(PROBLEM)
    assert context.plan(PROBLEM, exact=True).workspace(1) == 2
    assert context.plan(PROBLEM).workspace(1) == 3


def test_the_six_steps_of_miopens_solver_test(only, toy):
    searches = []

    def search():
        searches.append(1)
        return toy.Tile(2)

    only(
        toy("trivial", is_applicable=lambda problem: require(problem, x=(1, 1, 1, 1))),
        toy("searchable", {1: 1e-3, 2: 1e-3}, search=search, is_valid_config=lambda: True),
    )
    steps = [
        (1, False, "toy.trivial", None, 0),
        (1, True, "toy.trivial", None, 0),
        (2, False, "toy.searchable", toy.Tile(1), 0),
        (2, True, "toy.searchable", toy.Tile(2), 1),
        (2, False, "toy.searchable", toy.Tile(2), 1),
        (2, True, "toy.searchable", toy.Tile(2), 1),
    ]
    for width, asked, *expected in steps:
        problem = ConvProblem.of((1, 1, 1, width), (1, 1, 1, 1))
        if asked:
            kr.tune(problem, limit=1)
        choice = choose(problem, context_for(problem), limit=1)
        assert [choice.solver.name, choice.config, len(searches)] == expected


def test_explain_gives_both_choices_and_the_refusals_and_runs_nothing(
    only, toy, clock, monkeypatch
):
    only(toy("a", 2e-3), toy("packer", 1e-3, packing=2e-3), toy("shy", refuses="needs luck"))
    kr.find(PROBLEM)
    clock.runs.clear()
    monkeypatch.setenv("KERNELRY_FIND_MODE", "tune")
    explanation = kr.explain(str(PROBLEM))
    assert (explanation.solver, explanation.ranking[0].source) == ("toy.a", "database")
    assert explanation.prepared_ranking[0].solver == "toy.packer"
    assert explanation.refusals == {"toy.shy": "needs luck"}
    assert kr.explain("conv x=1x1x9 w=1x1x1").ranking[0].source == "estimate"
    assert not clock.runs


def test_a_plain_call_imports_no_tuning_and_creates_no_database(python, home):
    python("""
        import sys, numpy as np, kernelry as kr

        kr.conv(np.ones((1, 1, 4), "f"), np.ones((1, 1, 2), "f"), solver="naive")
        heavy = {"click", "rich", "sqlite3", "kernelry.tuning.find", "kernelry.tuning.search"}
        assert not heavy & set(sys.modules), heavy & set(sys.modules)

        import kernelry.solvers.registry as registry
        from kernelry.solvers import hookimpl

        assert kr.solvers() == registry.installed().solvers
    """)
    assert not (home / "tuning.sqlite").exists()

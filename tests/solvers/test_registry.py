"""Loading plugins and looking up their solvers."""

import itertools
from importlib.metadata import EntryPoint

import attrs
import pluggy
import pytest

import kernelry as kr
from convolving import assert_close, line
from kernelry.solvers import Solution, hookimpl
from kernelry.solvers.registry import Registry


@attrs.frozen
class Toy:
    name: str
    primitive: str = "conv"

    @hookimpl
    def is_applicable(self):
        return True

    @hookimpl
    def get_solution(self):
        return Solution([])


def names(solvers):
    return [solver.name for solver in solvers]


@pytest.fixture
def manifest(tmp_path):
    path = tmp_path / "ids.toml"
    path.write_text("""
        family = "gemm"
        solvers = [
            { number = 1, name = "old", removed = true },
            { number = 2, name = "conv" },
            { number = 3, name = "pool" },
        ]
    """)
    return path


@pytest.fixture
def known(toy_plugin, manifest):
    registry = Registry()
    registry.add(
        "gemm", toy_plugin(Toy("gemm.pool", "pool"), Toy("gemm.conv"), get_manifest=manifest)
    )
    return registry


def test_lookup_by_id_name_family_and_primitive(known):
    for wanted in 3002, "3002", "gemm.conv":
        assert names(known.select(wanted)) == ["gemm.conv"]
    assert names(known.select("gemm")) == ["gemm.conv", "gemm.pool"]
    assert names(known.for_primitive("pool")) == ["gemm.pool"]


def test_a_removed_solver_keeps_its_id_and_says_so(known):
    for wanted in 3001, "gemm.old":
        with pytest.raises(kr.ArgumentError, match=r"gemm.old \(id 3001\) was removed"):
            known.select(wanted)


def test_id_0_is_invalid(known):
    with pytest.raises(kr.ArgumentError, match="solver=0 is not installed"):
        known.select(0)


def test_a_family_has_one_owner(known, toy_plugin):
    with pytest.raises(ValueError, match="already belong to the plugin gemm"):
        known.add("rival", toy_plugin(Toy("gemm.other")))
    assert names(known.solvers) == ["gemm.conv", "gemm.pool"]


@pytest.mark.parametrize("name", ["gemm.conv", "gemm.old", "gemm.unlisted", "naive.conv"])
def test_a_plugin_with_a_repeated_removed_or_unlisted_solver_adds_nothing(
    name, toy_plugin, manifest
):
    registry = Registry()
    plugin = toy_plugin(Toy("gemm.conv"), Toy(name), get_manifest=manifest, get_databases=["a"])
    with pytest.raises(ValueError, match=name):
        registry.add("gemm", plugin)
    assert vars(registry) == vars(Registry())


def test_a_misspelt_hook_is_refused(toy_plugin):
    class Misspelt(Toy):
        @hookimpl
        def estimate_second(self):
            return 1

    with pytest.raises(pluggy.PluginValidationError, match="estimate_second"):
        Registry().add("acme", toy_plugin(Misspelt("acme.a")))


def test_a_required_hook_must_be_marked(toy_plugin):
    class Unmarked(Toy):
        def get_solution(self):
            return Solution([])

    with pytest.raises(ValueError, match="no get_solution that is marked with @hookimpl"):
        Registry().add("acme", toy_plugin(Unmarked("acme.a")))


def test_order_and_ids_do_not_depend_on_what_is_installed_or_when(toy_plugin):
    order = ["naive.a", "winograd.a", "acme.a", "zeta.a"]
    plugins, seen = {name: toy_plugin(Toy(name)) for name in order}, set()
    for present in (*itertools.permutations(order), *itertools.permutations(order, 2)):
        registry = Registry()
        for name in present:
            registry.add(name, plugins[name])
        assert names(registry.solvers) == [name for name in order if name in present]
        seen |= {(solver.name, solver.id) for solver in registry.solvers}
    assert len(seen) == len(order)


def point(name, module):
    return EntryPoint(name, module, "kernelry")


def test_a_repeated_entry_point_is_loaded_once():
    registry = Registry()
    registry.load([point("naive", "kernelry_naive")] * 2)
    assert [(plugin.name, plugin.failure) for plugin in registry.plugins] == [("naive", None)]


@pytest.mark.parametrize(
    ("source", "failure"),
    [
        ("import no_such_module", "ModuleNotFoundError"),
        ("def (", "SyntaxError"),
        ("raise SystemExit(3)", "SystemExit"),
        ("@hookimpl\ndef get_solvers(): 1 / 0", "ZeroDivisionError"),
        ("@hookimpl\ndef get_solvers(): return [7]", "AttributeError"),
        ("@hookimpl\ndef get_manifest(): return 'missing.toml'", "FileNotFoundError"),
    ],
)
def test_a_plugin_that_fails_to_load_is_reported_and_skipped(
    source, failure, tmp_path, monkeypatch
):
    module = f"broken_{failure}"
    (tmp_path / f"{module}.py").write_text(f"from kernelry.solvers import hookimpl\n{source}")
    monkeypatch.syspath_prepend(tmp_path)
    registry = Registry()
    with pytest.warns(kr.KernelryWarning, match=f"plugin acme .*skipped: {failure}") as caught:
        registry.load([point("acme", module), point("zeta", "kernelry_naive")])
    assert len(caught) == 1
    assert registry.plugins[0].failure.startswith(failure)
    assert {solver.family for solver in registry.solvers} == {"naive"}


@pytest.mark.parametrize("answer", [lambda: 1 / 0, lambda: "nonsense"], ids=["raises", "nonsense"])
@pytest.mark.parametrize("hook", ["is_applicable", "estimate_seconds", "get_solution"])
def test_a_solver_that_fails_is_reported_once_and_the_others_go_on(hook, answer, install):
    hooks = {"estimate_seconds": hookimpl(lambda self: 0), hook: hookimpl(lambda self: answer())}
    install(type("Failing", (Toy,), hooks)("acme.failing"))
    with pytest.warns(kr.KernelryWarning, match=f"acme.failing failed in {hook}") as caught:
        results = [kr.conv(line(1, 2, 3), w) for w in (line(1, 10), line(2))]
    assert len(caught) == 1
    assert_close(results[0], line(21, 32))
    assert_close(results[1], line(2, 4, 6))


def test_solvers_are_loaded_when_one_of_their_primitives_is_needed(toy_plugin):
    plugin, known = toy_plugin(get_primitives=["pool"]), Registry()
    plugin.get_solvers = hookimpl(lambda: 1 / 0)
    known.add("late", plugin, "acme")
    assert known.for_primitive("conv") == []
    with pytest.warns(kr.KernelryWarning, match="late of acme was skipped: ZeroDivisionError"):
        assert known.for_primitive("pool") == []
    assert "ZeroDivisionError" in known.plugins[0].failure

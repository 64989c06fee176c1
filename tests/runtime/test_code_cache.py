"""Machine code on disk: reused when it is sound, and compiled again when it is not."""

import os
import stat

import attrs
import pytest

from kernelry import KernelryWarning
from kernelry.runtime import code_cache, machine_code
from kernelry.runtime.machine_code import Build
from kernelry.runtime.precompile import precompile
from kernelry.runtime.target import current_target
from kernelry.solvers import Kernel

TOY = Build(Kernel("toy_kernels:constant_kernel"))

CONVOLVE = """
    import sys, numpy as np, kernelry as kr
    x, w = np.ones((1, 64, 28, 28), "f"), np.ones((64, 64, 3, 3), "f")
    assert np.allclose(kr.conv(x, w), 576, rtol=1e-4)
    print(sorted({"numba", "torch", "rich", "click"} & set(sys.modules)))
"""


@pytest.fixture
def cold(home):
    """The cache's folder, which does not exist yet."""
    (home / "kernels").unlink()
    return home / "kernels"


@pytest.fixture
def compiled(monkeypatch):
    builds, compile = [], Build.compile
    monkeypatch.setattr(Build, "compile", lambda b, to: builds.append(b) or compile(b, to))
    return builds


def test_a_warm_start_imports_neither_numba_nor_the_command_line(python):
    python(CONVOLVE)
    assert python(CONVOLVE).stdout == "[]\n"


def test_a_kernel_is_compiled_once_into_a_private_folder(cold, compiled):
    assert machine_code.cached_code(TOY) == machine_code.cached_code(TOY)
    assert compiled == [TOY]
    assert [path.name for path in cold.iterdir()] == [TOY.key(current_target())]
    assert stat.S_IMODE(cold.stat().st_mode) == 0o700


@pytest.mark.parametrize(
    "damage",
    [lambda b: b"", lambda b: b[:-1], lambda b: bytes(len(b)), lambda b: b[:99] + b"?" + b[100:]],
    ids=["emptied", "truncated", "zeroed", "one byte"],
)
def test_a_damaged_entry_is_replaced(damage, cold, compiled):
    machine_code.cached_code(TOY)
    (entry,) = cold.iterdir()
    entry.write_bytes(damage(entry.read_bytes()))
    assert machine_code.cached_code(TOY) == machine_code.cached_code(TOY)
    assert compiled == [TOY, TOY]


def test_code_is_not_cached_once_its_source_has_changed_under_the_process(cold, monkeypatch):
    TOY.key(current_target())
    monkeypatch.setattr(machine_code, "_changed", set())
    monkeypatch.setattr(machine_code, "_digest", lambda module: "edited")
    assert machine_code.cached_code(TOY)
    assert list(cold.iterdir()) == []


def test_an_entry_under_another_name_is_not_loaded(cold):
    code_cache.write("one", b"code")
    assert code_cache.read("one") == b"code"
    (cold / "one").rename(cold / "other")
    assert code_cache.read("other") is None


def test_the_key_covers_options_argument_types_and_target():
    here = current_target()
    keys = {
        TOY.key(here),
        TOY.key(attrs.evolve(here, features="")),
        Build(Kernel(TOY.kernel.factory, {"tile": 2})).key(here),
        Build(TOY.kernel, (("x", "float32*"),)).key(here),
        Build(TOY.kernel, (("x", "float16*"),)).key(here),
    }
    assert len(keys) == 5


def test_a_change_in_a_file_that_a_kernel_inlines_is_noticed(python, tmp_path):
    package = tmp_path / "changing"
    package.mkdir()
    (package / "__init__.py").write_text(
        "from changing.inlined import STEP\nfactory = lambda target: lambda a, b, c: a + STEP"
    )
    for step in 1, 20:
        (package / "inlined.py").write_text(f"STEP = {step}")
        code = """
            from kernelry.runtime.machine_code import Build, Kernel, address
            from kernelry.runtime.pool import Entry
            print(Entry(address(Build(Kernel("changing:factory"))))(100, 0, 0))
        """
        assert int(python(code, PYTHONPATH=tmp_path).stdout) == 100 + step


@pytest.mark.parametrize("opening", ["group", "world", "owner"])
def test_code_that_others_could_have_written_is_not_loaded(opening, cold, compiled, monkeypatch):
    code_cache.write(TOY.key(current_target()), b"planted")
    if opening == "owner":
        monkeypatch.setattr(os, "getuid", lambda: cold.stat().st_uid + 1)
    else:
        cold.chmod(0o770 if opening == "group" else 0o707)
    with pytest.warns(KernelryWarning, match="other users can write") as caught:
        assert machine_code.cached_code(TOY) != b"planted"
    assert (len(caught), compiled) == (1, [TOY])


def test_an_unusable_home_costs_one_warning_and_not_the_result(python, tmp_path):
    (tmp_path / "file").touch()
    process = python(CONVOLVE, KERNELRY_HOME=tmp_path / "file" / "home")
    assert process.stderr.count("KernelryWarning:") == 1


def test_other_processes_share_the_compiling_and_a_bad_kernel_stops_none(
    cold, compiled, monkeypatch
):
    monkeypatch.setattr("kernelry.runtime.precompile.usable_cores", lambda: 2)
    good = [Build(Kernel("toy_kernels:constant_kernel", {"value": n})) for n in range(4)]
    bad = [Build(Kernel(factory)) for factory in ("toy_kernels:missing", "missing:factory")]
    precompile(bad + good)
    assert all(map(machine_code.is_ready, good))
    assert len(set(compiled) & set(good)) == 2

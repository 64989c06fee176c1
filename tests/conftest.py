"""Keeps each test apart from the others, and all of them away from the user's own files."""

import copy
import os
import subprocess
import sys
import textwrap
from pathlib import Path
from types import SimpleNamespace

import pytest

from kernelry import errors
from kernelry.runtime import threads
from kernelry.runtime.memo import forget_plans
from kernelry.solvers import hookimpl
from kernelry.solvers.registry import installed


def pytest_addoption(parser):
    parser.addoption("--long", action="store_true", help="draw many more problems for each solver")
    parser.addoption("--seed", type=int, default=0, help="draw other problems for the solvers")
    parser.addoption("--kernel-cache", metavar="DIR", help="keep compiled kernels for the next run")


@pytest.fixture(scope="session", autouse=True)
def kernel_cache(request, tmp_path_factory):
    """The folder of machine code that all tests share, since compiling takes most of the time."""
    home = tmp_path_factory.mktemp("home")
    run = home.parents[hasattr(request.config, "workerinput")]  # Each worker has a folder in it.
    folder = Path(request.config.getoption("--kernel-cache") or run / "kernels").absolute()
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    (home / "kernels").symlink_to(folder)
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("KERNELRY_HOME", str(home))  # For fixtures that outlive a test.
        for name in "KERNELRY_FIND_MODE", "KERNELRY_NUM_THREADS", "KERNELRY_LOG":
            patch.delenv(name, raising=False)
        yield folder


@pytest.fixture(autouse=True)
def home(kernel_cache, tmp_path_factory, monkeypatch):
    """This test's KERNELRY_HOME: no tuning records, no plans, no warning given yet."""
    folder = tmp_path_factory.mktemp("home")
    (folder / "kernels").symlink_to(kernel_cache)
    monkeypatch.setenv("KERNELRY_HOME", str(folder))
    monkeypatch.setattr(threads, "_chosen", None)
    monkeypatch.setattr(errors, "_warned", set())
    forget_plans()
    return folder


@pytest.fixture
def registry():
    """The registry that every call uses. What a test adds to it is gone afterwards."""
    known = installed()
    before = {name: copy.copy(value) for name, value in vars(known).items()}
    yield known
    vars(known).update(before)


@pytest.fixture
def toy_plugin(tmp_path_factory):
    """`toy_plugin(*solvers, get_notations=[...])`: a plugin whose manifest numbers its solvers.

    The solvers' names have one family, such as "toy.fast". Each keyword is a hook and its answer.
    """

    def make(*solvers, **answers):
        if solvers:
            family = solvers[0].name.partition(".")[0]
            names = enumerate((solver.name.partition(".")[2] for solver in solvers), 1)
            lines = ", ".join(f'{{ number = {n}, name = "{name}" }}' for n, name in names)
            manifest = tmp_path_factory.mktemp(family) / "ids.toml"
            manifest.write_text(f'family = "{family}"\nsolvers = [{lines}]\n')
            answers = {"get_manifest": manifest, "get_solvers": solvers} | answers
        return SimpleNamespace(**{hook: _answering(answer) for hook, answer in answers.items()})

    return make


def _answering(answer):
    return hookimpl(lambda: answer)


@pytest.fixture
def install(registry, toy_plugin):
    """Takes what `toy_plugin` takes, and registers that plugin for this test."""

    def add(*solvers, **answers):
        name = solvers[0].name.partition(".")[0] if solvers else "toy"
        registry.add(name, toy_plugin(*solvers, **answers), f"kernelry-{name}")
        forget_plans()

    return add


@pytest.fixture
def torch():
    """A test that takes this has "torch" in its name, by which CI selects it."""
    return pytest.importorskip("torch")


@pytest.fixture
def python():
    """`python(code, NAME=value)` runs code in a new process, which must succeed, and returns it."""
    folders = [str(Path(__file__).with_name("support")), os.environ.get("PYTHONPATH")]
    support = {"PYTHONPATH": os.pathsep.join(filter(None, folders))}

    def run(code, **environment):
        process = subprocess.run(
            [sys.executable, "-c", textwrap.dedent(code)],
            env=os.environ | support | {name: str(value) for name, value in environment.items()},
            capture_output=True,
            text=True,
            timeout=120,
        )
        assert process.returncode == 0, process.stderr
        return process

    return run

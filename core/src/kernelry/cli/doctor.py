"""`kernelry doctor`."""

import functools
import importlib.metadata
import os
import platform
import tempfile
from collections.abc import Callable, Iterator

import click

from kernelry import settings
from kernelry.cli import output
from kernelry.cli.options import json_option
from kernelry.errors import KernelryError
from kernelry.problems import ConvProblem
from kernelry.runtime import code_cache
from kernelry.runtime.devices import device_named
from kernelry.runtime.threads import get_num_threads, usable_cores
from kernelry.solvers import registry
from kernelry.tuning import store
from kernelry.tuning.bench import Bench
from kernelry.tuning.choose import context_for
from kernelry.tuning.database import Database
from kernelry.tuning.ranking import Ranking

Check = tuple[str, Callable[[], str], str]
"""A topic; a function that describes it, or raises; and the remedy, if the error has none."""


@click.command()
@json_option
def doctor(as_json: bool) -> None:
    """Check devices, threads, cache, database and plugins."""
    findings = []
    for topic, describe, remedy in _checks():
        try:
            findings.append({"topic": topic, "ok": True, "detail": describe()})
        except Exception as error:
            detail = f"{error}; {remedy}" if remedy else str(error)
            findings.append({"topic": topic, "ok": False, "detail": detail})
    if as_json:
        output.show_json(findings)
    else:
        rows = [[f["topic"], "ok" if f["ok"] else "FAULT", f["detail"]] for f in findings]
        output.show_table(["topic", "state", "detail"], rows)
    if faults := [str(finding["topic"]) for finding in findings if not finding["ok"]]:
        raise KernelryError(f"something is wrong with: {', '.join(faults)}")


def _checks() -> Iterator[Check]:
    known, elsewhere = registry.installed(), "or set KERNELRY_HOME to a folder of your own"
    yield "versions", _versions, "reinstall kernelry"
    for kind in "cpu", *known.device_kinds:
        yield f"device {kind}", functools.partial(_device, kind), ""
    yield "threads", _threads, ""
    yield "find mode", settings.find_mode, ""
    yield "kernel cache", _cache, f"mend that, {elsewhere}"
    yield "database", _user_database, f"see `kernelry db check`, {elsewhere}"
    for path in known.databases:
        describe = functools.partial(_database, Database(path, read_only=True))
        yield "system database", describe, "reinstall its pack"
    for plugin in known.plugins:
        remedy = f"upgrade or uninstall {plugin.package}"
        yield f"plugin {plugin.name}", functools.partial(_plugin, plugin), remedy
    yield "test run", _test_run, "reinstall kernelry, numba and llvmlite"


def _versions() -> str:
    packages = ("kernelry", "numpy", "numba", "llvmlite")
    found = [f"{name} {importlib.metadata.version(name)}" for name in packages]
    return ", ".join([*found, f"Python {platform.python_version()}"])


def _device(kind: str) -> str:
    device = device_named(kind)
    return f"{device.identity}, {device.memory / 2**30:.0f} GiB"


def _threads() -> str:
    threads, cores = get_num_threads(), usable_cores()
    if threads > cores:
        raise KernelryError(f"{threads} threads share {cores} cores; lower KERNELRY_NUM_THREADS")
    return f"{threads}, on {cores} usable cores"


def _cache() -> str:
    folder = code_cache.private_folder()
    tempfile.TemporaryFile(dir=folder).close()
    sizes = [path.stat().st_size for path in folder.iterdir() if path.is_file()]
    return f"{folder}: {len(sizes)} kernels, {sum(sizes) / 2**20:.1f} MiB"


def _database(database: Database) -> str:
    if faults := database.check():
        raise KernelryError(f"{database.path} has {len(faults)} unreadable records")
    return f"{database.path}: {len(database.read())} records"


def _user_database() -> str:
    path = store.user_path()
    folder = next(parent for parent in path.parents if parent.exists())
    if not folder.is_dir() or not all(os.access(p, os.W_OK) for p in (path, folder) if p.exists()):
        raise KernelryError(f"{path} cannot be written, so tuning is not kept")
    return _database(Database(path))


def _plugin(plugin: registry.Plugin) -> str:
    if plugin.failure:
        raise KernelryError(f"failed to load: {plugin.failure}")
    return f"from {plugin.package}"


def _test_run() -> str:
    problem = ConvProblem.of((1, 16, 12, 12), (16, 16, 3, 3), padding=1)
    context = context_for(problem)
    for choice in Ranking(problem, context, registry.installed().for_primitive(problem.primitive)):
        bench = Bench(problem, context.device)
        bench.verify(bench.load(choice.solution, context), choice.solver.exact)
        return f"{choice.solver.name} gives the right result"
    raise KernelryError("no solver applies to a plain convolution")

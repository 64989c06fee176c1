"""The examples in the manual do what it says."""

import re
import sys
from pathlib import Path

import pytest

from kernelry.problems import ConvProblem
from kernelry.testing import check_solver

ROOT = Path(__file__).parents[1]


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", (ROOT / page).read_text("utf-8"), re.DOTALL)


@pytest.mark.parametrize("page", ["README.md", "docs/operators.md", "docs/tuning.md"])
def test_a_page_runs(page):
    examples = blocks(page, "python")
    assert examples
    exec("\n".join(examples), {})


def test_the_example_plugin_conforms(registry, tmp_path, monkeypatch):
    package = tmp_path / "acme"
    package.mkdir()
    texts = [blocks("docs/solvers.md", "toml")[1], *blocks("docs/solvers.md", "python")]
    for name, text in zip(["ids.toml", "__init__.py", "kernels.py"], texts, strict=True):
        (package / name).write_text(text)
    monkeypatch.syspath_prepend(tmp_path)
    try:
        registry.add("acme", __import__("acme"))
        cases = check_solver("acme", [ConvProblem.of((2, 5, 7, 9), (3, 5, 1, 1))])
        assert {case.solver.name for case in cases} == {"acme.plain", "acme.vectors"}
    finally:
        for module in "acme", "acme.kernels":
            sys.modules.pop(module, None)

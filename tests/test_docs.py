"""The examples in the manual do what it says."""

import re
import sys
from pathlib import Path

import pytest

import kernelry as kr
from kernelry.problems import ConvProblem
from kernelry.testing import check_solver

ROOT = Path(__file__).parents[1]


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", (ROOT / page).read_text("utf-8"), re.DOTALL)


@pytest.mark.parametrize(
    "page", ["README.md", "docs/operators.md", "docs/convolution.md", "docs/tuning.md"]
)
def test_a_page_runs(page):
    examples = blocks(page, "python")
    assert examples
    exec("\n".join(examples), {})


def test_every_example_of_a_problem_can_be_solved():
    lines = "".join(blocks("docs/commands.md", "text")).splitlines()
    explanations = [kr.explain(line) for line in lines]
    assert all(explanation.solver for explanation in explanations)


def test_the_manual_names_every_public_function():
    manual = "".join(page.read_text("utf-8") for page in ROOT.glob("docs/*.md"))
    assert [name for name in kr.__all__ if name.removesuffix("_backward") not in manual] == []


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

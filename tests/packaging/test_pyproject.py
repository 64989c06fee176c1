"""The root project bundles exactly the families that also build alone."""

import tomllib
from pathlib import Path

import pytest
from packaging.requirements import Requirement

ROOT = Path(__file__).parents[2]


def read(folder):
    return tomllib.loads((folder / "pyproject.toml").read_text())


WHOLE = read(ROOT)
FAMILIES = {path.parent.name: read(path.parent) for path in ROOT.glob("plugins/*/pyproject.toml")}


def test_the_entry_points_are_those_of_the_families():
    points = [family["project"]["entry-points"]["kernelry"] for family in FAMILIES.values()]
    own = sorted(item for family in points for item in family.items())
    assert sorted(WHOLE["project"]["entry-points"]["kernelry"].items()) == own


def test_every_family_is_bundled_and_checked():
    wheel, tools = WHOLE["tool"]["hatch"]["build"]["targets"]["wheel"], WHOLE["tool"]
    folders = {f"plugins/{name}/src" for name in FAMILIES}
    packages = {f"plugins/{name}/src/kernelry_{name}" for name in FAMILIES}
    assert set(wheel["only-include"]) == {"core/src/kernelry", *packages}
    assert wheel["sources"] == {"core/src": "", **dict.fromkeys(folders, "kernelry/_bundled")}
    assert set(wheel["dev-mode-dirs"]) == {"core/src", *folders}
    assert set(tools["mypy"]["files"]) >= {"core/src", *folders}


@pytest.mark.parametrize("name", sorted(FAMILIES))
def test_a_family_is_in_step_with_the_whole(name):
    project, whole = FAMILIES[name]["project"], WHOLE["project"]
    assert project["name"].replace("_", "-") == f"kernelry-{name}".replace("_", "-")
    for field in "version", "license", "requires-python":
        assert project[field] == whole[field]
    wheel = FAMILIES[name]["tool"]["hatch"]["build"]["targets"]["wheel"]
    assert wheel["packages"] == [f"src/kernelry_{name}"]
    needs = {Requirement(line).name for line in project["dependencies"]}
    assert needs - {Requirement(line).name for line in whole["dependencies"]} == {"kernelry"}

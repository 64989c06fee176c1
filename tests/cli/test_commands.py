"""The commands as a user runs them, with naive as the only real solver."""

import importlib.metadata
import json
import subprocess
import sys

import pytest
from click.testing import CliRunner

from kernelry.cli import main
from kernelry.solvers import Refusal, Solution, hookimpl

TEXT = "conv x=1x2x6x6 w=3x2x3x3 padding=1"
OTHER = "conv x=1x2x6 w=3x2x3"


class Rude:
    name, primitive = "toy.rude", "conv"

    @hookimpl
    def is_applicable(self, problem):
        return Refusal("[bold]no[/] \x1b[2J") if problem.rank == 2 else True

    @hookimpl
    def get_solution(self):
        return Solution([])


@pytest.fixture(autouse=True)
def few_solvers(registry):
    naive = registry.select("naive.conv")
    registry._loaded = {s: [*{*own} & {*naive}] for s, own in registry._loaded.items()}
    registry.device_kinds = {}


def run(*arguments, status=0, input=None):
    result = CliRunner().invoke(main, list(map(str, arguments)), input, catch_exceptions=False)
    assert result.exit_code == status, result.output
    return result


def listing(*arguments, **options):
    return json.loads(run(*arguments, "--json", **options).stdout)


@pytest.mark.parametrize("command", [["find"], ["tune", "--budget", 5]])
def test_find_and_tune(command):
    (result,) = listing(*command, TEXT)
    assert (result["solver"], result["family"], result["verified"]) == ("naive.conv", "naive", True)
    assert result["seconds"] > 0
    shown = run(*command, TEXT).stdout
    assert shown.startswith(f"{TEXT}\n")
    assert "naive.conv" in shown
    assert "--force" in shown
    assert listing(*command, TEXT, "--force")[0]["source"] == "measured"


def test_explain_says_where_the_choice_comes_from():
    (before,) = listing("explain", *TEXT.split())
    assert [before[key] for key in ("input", "weight", "output", "solver", "source")] == [
        [1, 2, 6, 6],
        [3, 2, 3, 3],
        [1, 3, 6, 6],
        "naive.conv",
        "estimate",
    ]
    run("find", TEXT, "--threads", 1)
    assert "runs naive.conv, by the database" in run("explain", TEXT, "--threads", 1).stdout
    assert listing("explain", TEXT, "--threads", 2)[0]["source"] == "estimate"


def test_explain_decodes_what_cannot_run():
    (huge,) = listing("explain", "conv x=100000x1000x1000x1000 w=1x1000x1x1")
    assert (huge["solver"], huge["output"]) == (None, [100000, 1, 1000, 1000])
    assert "GiB" in huge["refusals"]["naive.conv"]


def test_lists_of_problems_and_changes_to_them(tmp_path):
    file = tmp_path / "list"
    file.write_bytes(f"\ufeff# layers\r\n\r\n{TEXT}\r\nic2oc3iw6kw3\r\n".encode())
    found = listing("explain", "--file", file, "--batch", 4, "--set", "layout=NHWC")
    assert [item["problem"] for item in found] == [
        "conv x=4x2x6x6 w=3x2x3x3 padding=1 layout=NHWC",
        "conv x=4x2x6 w=3x2x3 layout=NWC",
    ]
    file.write_text(f"{TEXT}\nconv x=1\n")
    assert f"{file}, line 2: conv needs w" in run("find", "--file", file, status=1).stderr


def test_in_a_list_the_others_go_on_after_a_problem_that_fails():
    lines = f"conv x=0x1x1 w=1x1x1\n{TEXT}\n{TEXT}\n"
    result = run("find", "--file", "-", "--json", input=lines, status=1)
    assert [item["problem"] for item in json.loads(result.stdout)] == [TEXT]
    assert "[2/2]" in result.stderr


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["find"], "no problem was given"),
        (["find", "conv x=1x2x6 w=3x5x3"], "has 2 channels"),
        (["find", "conv x=100000x1000x1000x1000 w=1x1000x1x1"], "GiB"),
        (["tune", TEXT, OTHER, "--solver", "nobody"], "not installed"),
        (["explain", f"{TEXT} device=abacus"], "device='abacus' is unknown"),
        (["db", "export", "/no/such/folder/file"], "No such file"),
    ],
)
def test_an_error_is_one_line_on_stderr(arguments, message):
    result = run(*arguments, status=1)
    assert not result.stdout
    assert result.stderr.count("\n") == 1
    assert message in result.stderr


def test_text_from_plugins_and_users_stays_text(install):
    install(Rude())
    assert "[bold]no[/] \\x1b[2J" in run("explain", TEXT).stdout
    assert "\\x1b" in run("explain", "ic1\x1b[2J", status=1).stderr


def test_a_find_without_a_right_result_fails(install):
    install(Rude())
    assert "did not write" in run("find", OTHER, "--solver", "toy", status=1).stdout


def test_training_adds_the_gradients():
    shown = listing("explain", "conv x=1x4x9 w=6x4x3 bias=true", "--training", "--batch", 5)
    directions = ["forward", "backward_data", "backward_weights", "backward_bias"]
    assert [each["direction"] for each in shown] == directions
    assert [each["output"] for each in shown] == [[5, 6, 7]] * 4


def test_solvers():
    (naive,) = listing("solvers")
    assert [naive[key] for key in ("id", "name", "family", "primitive")] == [
        1001,
        "naive.conv",
        "naive",
        "conv",
    ]
    assert naive["package"] in run("solvers").stdout


def test_a_broken_plugin_is_reported_on_stderr(tmp_path):
    folder = tmp_path / "broken-1.dist-info"
    folder.mkdir()
    (folder / "METADATA").write_text("Name: broken\nVersion: 1\n")
    (folder / "entry_points.txt").write_text("[kernelry]\nbroken = no_such_module\n")
    command = [sys.executable, "-m", "kernelry", "solvers", "--json"]
    process = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=True)
    assert json.loads(process.stdout)
    assert process.stderr.startswith("Warning: the plugin broken")
    assert process.stderr.count("\n") == 1


def test_records_move_through_export_and_import(tmp_path, home):
    assert listing("db", "list") == []
    run("db", "clear")
    assert not (home / "tuning.sqlite").exists()
    run("find", TEXT, OTHER)
    run("db", "export", tmp_path / "saved")
    before = listing("db", "list")
    assert "Removed 0" in run("db", "clear", "--solver", "nai").stdout
    assert "Removed 1" in run("db", "clear", TEXT, "--solver", "naive").stdout
    assert [record["problem"] for record in listing("db", "list")] == [OTHER]
    assert "Removed 1" in run("db", "clear").stdout

    text = (tmp_path / "saved").read_text()
    assert "line 4" in run("db", "import", "-", input=text + "{", status=1).stderr
    assert listing("db", "list") == []
    run("db", "import", tmp_path / "saved")
    assert listing("db", "list") == before
    assert run("db", "export").stdout == text
    assert OTHER + "\n" not in run("db", "list", TEXT).stdout
    assert "2 records" in run("db", "check").stdout


def test_a_damaged_database_is_reported_and_then_set_aside(home):
    (home / "tuning.sqlite").write_text("not a database")
    assert "damaged" in run("db", "check", status=1).stdout
    assert "damaged" in run("db", "export", status=1).stderr
    assert "set aside" in run("db", "clear").stderr
    run("db", "check")


@pytest.mark.filterwarnings("ignore:the plugin broken")
def test_doctor(registry, home, monkeypatch):
    assert all(finding["ok"] for finding in listing("doctor"))
    registry.load([importlib.metadata.EntryPoint("broken", "no_such_module", "kernelry")])
    (home / "tuning.sqlite").write_text("not a database")
    monkeypatch.setenv("KERNELRY_FIND_MODE", "quick")
    faults = [finding["topic"] for finding in listing("doctor", status=1) if not finding["ok"]]
    assert faults == ["find mode", "database", "plugin broken"]
    assert "no_such_module" in run("doctor", status=1).stdout

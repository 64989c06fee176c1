"""Records on disk: faults cost one warning, and files of version 1 open for ever."""

import contextlib
import io
import multiprocessing
import sqlite3
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import attrs
import pytest

import kernelry as kr
from kernelry.tuning import database, exchange, store
from kernelry.tuning.database import Database
from kernelry.tuning.records import Key, Record

SAMPLES = Path(__file__).with_name("samples")  # As released. Add to them; never change one.
TEXT = "conv x=1x2x6 w=3x2x3"
RECORD = Record(Key(TEXT, "abacus", 1), "toy.a", 1, "{}", "timed", 2.0, 1.0, False, "")

pytestmark = pytest.mark.filterwarnings("error::kernelry.KernelryWarning")


@pytest.fixture
def path(home, only, toy):
    """The user's database, which knows that the estimates are wrong."""
    only(toy("boaster", 2e-3, estimate=1e-4), toy("quiet", 1e-3))
    kr.find(TEXT)
    return home / "tuning.sqlite"


def execute(path, script):
    with contextlib.closing(sqlite3.connect(path)) as connection:
        connection.executescript(script)


def survives(message):
    """Find still works, and still counts in this process, at the cost of one warning."""
    with pytest.warns(kr.KernelryWarning, match=message) as caught:
        assert kr.explain(TEXT).solver
        assert kr.find(TEXT, force=True)[0].solver == "toy.quiet"
        assert kr.explain(TEXT).solver == "toy.quiet"
    assert len(caught) == 1


@pytest.mark.parametrize(
    "damage",
    [
        lambda content: b"not a database" * 100,
        lambda content: bytes(len(content)),
        lambda content: content[: len(content) // 2],
        lambda content: content[:4096] + b"\xff" * (len(content) - 4096),
        lambda content: content.replace(b"abacus", b"\xff" * 6).replace(b"timed", b"\xff" * 5),
    ],
)
def test_a_damaged_file_is_set_aside(path, damage):
    path.write_bytes(content := damage(path.read_bytes()))
    survives("set aside")
    assert [aside.read_bytes() for aside in path.parent.glob("*.damaged-*")] == [content]
    assert len(Database(path).read()) == 2


def test_a_newer_file_is_left_alone(path):
    execute(path, "PRAGMA user_version = 2")
    content = path.read_bytes()
    survives("schema version 2")
    assert path.read_bytes() == content


def test_a_locked_file_is_passed_over_and_gets_the_records_later(path, monkeypatch):
    monkeypatch.setattr(database, "_READ_WAIT", 0.01)
    monkeypatch.setattr(database, "_WRITE_WAIT", 0.01)
    with contextlib.closing(sqlite3.connect(path)) as other:
        other.executescript("DELETE FROM records; BEGIN EXCLUSIVE")
        survives("locked")
    kr.find(TEXT, solver="toy.boaster", force=True)
    assert len(Database(path).read()) == 2


def test_a_home_that_cannot_be_created(path, monkeypatch):
    monkeypatch.setenv("KERNELRY_HOME", str(path / "home"))
    survives("cannot be written")


def test_a_read_only_file(path):
    content = bytearray(path.read_bytes())
    content[18] = 3  # SQLite's own mark of a read-only file, since chmod would not stop root.
    path.write_bytes(content)
    assert kr.explain(TEXT).solver == "toy.quiet"
    survives("cannot be written: .*readonly")


def test_a_senseless_row_hides_no_other(path):
    execute(path, "UPDATE records SET seconds = 'soon' WHERE solver = 'toy.quiet'")
    with pytest.warns(kr.KernelryWarning, match="db check"):
        assert kr.explain(TEXT).ranking[0].source == "database"
    assert len(Database(path).check()) == 1


def test_user_records_hide_system_records_solver_by_solver(path, tmp_path, only, toy):
    system = path.rename(tmp_path / "a pack?#.sqlite")
    content = system.read_bytes()
    only(toy("boaster", 5e-4, estimate=1e-4), toy("quiet", 1e-3), get_databases=[system])
    assert kr.explain(TEXT).solver == "toy.quiet"
    assert not path.exists()
    kr.find(TEXT, solver="toy.boaster", force=True)
    assert [(o.solver, o.seconds) for o in kr.explain(TEXT).ranking] == [
        ("toy.boaster", 5e-4),
        ("toy.quiet", 1e-3),
    ]
    assert system.read_bytes() == content


def test_a_damaged_system_file_stays_where_it_is(path, tmp_path, registry):
    registry.databases.append(system := tmp_path / "pack.sqlite")
    system.write_text("not a database")
    survives("damaged")
    assert system.exists()


def _save(writer):
    for threads in range(1, 6):
        key = Key(TEXT, f"abacus {writer}", threads)
        store.save(key, [attrs.evolve(RECORD, key=key)])
        assert store.lookup(key)


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_threads_and_forked_processes_write_together(home):
    fork = multiprocessing.get_context("fork")
    children = [fork.Process(target=_save, args=(f"child {n}",)) for n in range(3)]
    with ThreadPoolExecutor(3) as threads:
        saving = threads.map(_save, range(3))
        for child in children:
            child.start()
        list(saving)
    for child in children:
        child.join(60)
    assert [child.exitcode for child in children] == [0, 0, 0]
    assert len(Database(home / "tuning.sqlite").read()) == 30


def test_a_write_that_was_killed_is_undone(path, python):
    python(f"""
        import os, sqlite3
        connection = sqlite3.connect({str(path)!r})
        connection.execute("PRAGMA cache_size = 1")
        connection.execute("UPDATE records SET seconds = 9, note = hex(zeroblob(100000))")
        os._exit(0)
    """)
    assert path.with_name("tuning.sqlite-journal").exists()
    assert [record.seconds for record in Database(path).read()] == [2e-3, 1e-3]


def test_version_1_of_both_formats_still_opens(tmp_path):
    execute(tmp_path / "old", (SAMPLES / "database-1.sql").read_text("utf-8"))
    with (SAMPLES / "export-1.jsonl").open(encoding="utf-8") as file:
        exported = exchange.parse(file, "sample")
    assert Database(tmp_path / "old").read() == exported
    assert [(r.solver, r.status, r.seconds, r.searched) for r in exported] == [
        ("acme.fast3x3", "failed", None, False),
        ("naive.conv", "dropped", 0.06, False),
        ("toy.tiled", "timed", 0.00035, True),
    ]
    assert exported[2].config == '{"order": "rows", "tile": [4, 8]}'


def test_an_export_is_sorted_and_reads_back():
    records = [attrs.evolve(RECORD, solver=name, note="\x1b\n\u00e9") for name in ("b.b", "a.a")]
    text = exchange.dump(records)
    assert text == exchange.dump(records[::-1])
    assert exchange.parse(io.StringIO(text + "\n" + text), "-") == 2 * records[::-1]


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ('"version": 1}', '"version": 2}', "line 1: .* upgrade"),
        ("kernelry tuning", "other", "line 1: expected the header"),
        ('"note": ""}', '"note": "', "line 2: not JSON"),
        ('"seconds": 2.0', '"seconds": NaN', "line 2: 'seconds'"),
        ('"seconds": 2.0', '"seconds": -1', "line 2: 'seconds'"),
        ('"threads": 1', '"threads": "1"', "line 2: 'threads'"),
        ('"status": "timed", ', "", "line 2: .* lacks status"),
        ('"note"', '"more": 1, "note"', "line 2: .* no field 'more'"),
        ('"config": {}', '"config": 3', "line 2: 'config'"),
        ('"config": {}', '"config": ' + "[" * 50_000, "line 2"),
        ('"note": ""', '"note": "\\ud800"', "line 2"),
        ("w=3x2x3", "w=3x5x3", "line 2: .* channels"),
    ],
    ids=lambda text: text[:20],
)
def test_a_bad_export_is_refused_by_line(old, new, message):
    with pytest.raises(ValueError, match=f"saved.jsonl, {message}"):
        exchange.parse(io.StringIO(exchange.dump([RECORD]).replace(old, new)), "saved.jsonl")


def test_an_import_merges_and_spares_the_results_of_a_search(tmp_path):
    def record(solver, seconds, searched=False):
        return attrs.evolve(RECORD, solver=solver, seconds=seconds, searched=searched)

    mine = Database(tmp_path / "mine")
    mine.write([record("a.a", 1), record("b.b", 1), record("c.c", 1, searched=True)])
    assert exchange.merge(mine, [record("b.b", 2), record("c.c", 2), record("d.d", 2)]) == 2
    assert [r.seconds for r in mine.read()] == [1, 2, 1, 2]

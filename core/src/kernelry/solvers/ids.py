"""Manifests: the files that keep solvers' ids the same from release to release."""

import functools
import hashlib
import re
import tomllib
from pathlib import Path

import attrs

INVALID_ID = 0
BLOCK = 1000
_FIRST_OUTSIDE_BLOCK = 1 << 20
_NAME = re.compile(r"[a-z][a-z0-9_]*")


@attrs.frozen
class Entry:
    """One line of a plugin's manifest."""

    id: int
    name: str
    removed: bool


@functools.cache
def _own_blocks() -> dict[str, int]:
    return tomllib.loads(Path(__file__).with_name("ids.toml").read_text("utf-8"))["families"]


def block_of(family: str) -> int:
    """A block from the core's manifest, else from a hash. Ids stay below 2^53, exact in JSON."""
    if family in _own_blocks():
        return _own_blocks()[family]
    return _FIRST_OUTSIDE_BLOCK + int.from_bytes(hashlib.sha256(family.encode()).digest()[:5])


def place_of(family: str) -> tuple[int, str]:
    """A sort key: our families in the manifest's order, then the others by name."""
    return _own_blocks().get(family, _FIRST_OUTSIDE_BLOCK), family


def read_manifest(path: Path) -> tuple[str, list[Entry]]:
    """The family and the entries of a plugin's manifest, which looks like this:

    family = "acme"
    solvers = [
        { number = 1, name = "slow3x3", removed = true },
        { number = 2, name = "fast3x3" },
    ]
    """
    manifest = tomllib.loads(path.read_text("utf-8-sig"))
    family, entries = manifest.get("family"), list[Entry]()
    if not isinstance(family, str) or not _NAME.fullmatch(family):
        raise ValueError(f"{path}: family={family!r} must be a lower-case identifier")
    for line in manifest.get("solvers", []):
        number, name = line.get("number"), line.get("name")
        if type(number) is not int or not INVALID_ID < number < BLOCK:
            raise ValueError(f"{path}: number={number!r} must be from 1 to {BLOCK - 1}")
        if not isinstance(name, str) or not _NAME.fullmatch(name):
            raise ValueError(f"{path}: name={name!r} must be a lower-case identifier")
        entry = Entry(
            block_of(family) * BLOCK + number, f"{family}.{name}", line.get("removed", False)
        )
        if taken := [old.name for old in entries if entry.id == old.id or entry.name == old.name]:
            raise ValueError(f"{path}: {entry.name} repeats the number or the name of {taken[0]}")
        entries.append(entry)
    return family, entries

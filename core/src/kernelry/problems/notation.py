"""Reads problems from text: "conv x=1x64x56x56 w=64x64x3x3 padding=1", or a plugin's notation."""

import functools
import re
import reprlib
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import TextIO

import attrs

from kernelry.errors import ArgumentError, KernelryError, warn_once
from kernelry.problems.base import Problem

LONGEST_LINE = 10_000
"""In characters. A real problem takes about a hundred."""

_QUOTES = "\"'`\u2018\u2019\u201c\u201d"
_EXAMPLE = "conv x=1x64x56x56 w=64x64x3x3 padding=1"

_CALLS = {
    f"{scope}{kind}_pool{direction}": (f"pool{direction}", {"kind": kind, **fields})
    for scope, fields in {"": {}, "adaptive_": {}, "global_": {"output_size": "1"}}.items()
    for kind in ("max", "avg")
    for direction in ("", "_backward")
}
"""Public functions that share a primitive: its name, and the fields that they fix."""


@attrs.frozen
class Reader:
    problem_types: Mapping[str, type[Problem]]
    notations: Mapping[str, Callable[[str], Iterable[Problem] | None]]

    @property
    def first_words(self) -> set[str]:
        """Those with which a problem in our own notation can start."""
        return {*self.problem_types, *_CALLS}

    def read(self, text: str) -> list[Problem]:
        """The problems in one line. Our own notation has one; others may have several."""
        if len(text) > LONGEST_LINE:
            raise ArgumentError(f"a problem's text may have {LONGEST_LINE:,} characters at most")
        text = _unquoted(text)
        word, rest = re.findall(r"(\w*)(.*)", text, re.DOTALL)[0]
        primitive, fixed = _CALLS.get(word.lower(), (word.lower(), {}))
        kind = self.problem_types.get(primitive)
        # Another notation may start with the same word, but has no name=value after it.
        if not (kind and "=" in rest) and (problems := self._read_foreign(text)) is not None:
            return problems
        if kind:
            fields = read_fields(rest)
            if clashes := [name for name in fixed if name in fields]:
                raise ArgumentError(f"{word} decides {clashes[0]}; leave that field out")
            return [kind.from_fields(fields | fixed)]
        others = f", or in a notation of: {', '.join(self.notations)}" if self.notations else ""
        raise ArgumentError(
            f"{reprlib.repr(text)} is no problem; start with a primitive "
            f'({", ".join(self.problem_types)}) and write it like "{_EXAMPLE}"{others}'
        )

    def read_file(self, file: TextIO, name: str) -> list[Problem]:
        """A list of problems, with `#` before comments and `\\` after lines that go on."""
        problems = []
        for number, line in _lines(file):
            try:
                if "\0" in line:
                    raise ArgumentError("this is not UTF-8 text; save the file as UTF-8")
                problems += self.read(line)
            except KernelryError as error:
                raise ArgumentError(f"{name}, line {number}: {error}") from None
        return problems

    def _read_foreign(self, text: str) -> list[Problem] | None:
        for name, read in self.notations.items():
            try:
                if (found := read(text)) is None:
                    continue
                problems = list(found)
                if all(isinstance(problem, Problem) for problem in problems):
                    return problems
                raise TypeError(f"expected problems, got {reprlib.repr(problems)}")
            except KernelryError:
                raise
            except Exception as error:
                failure = f"{type(error).__name__}: {error}"
                warn_once(f"notation {name}", f"the notation {name} was skipped: {failure}")
        return None


def read_fields(text: str) -> dict[str, str]:
    """The `name=value` words of a text, however they are spaced, quoted or put in brackets."""
    text = " ".join(text.split())
    if text.startswith("(") and text.endswith(")"):  # Written as a call.
        text = text[1:-1]
    stray, *parts = re.split(r"(?:^|[ ,;])([A-Za-z_]\w*) ?=", text)
    if stray := stray.strip(" :,"):
        raise ArgumentError(f"cannot read {reprlib.repr(stray)}; write name=value: {_EXAMPLE}")
    fields: dict[str, str] = {}
    for name, value in zip(map(str.lower, parts[::2]), parts[1::2]):
        if name in fields:
            raise ArgumentError(f"{name} is given twice; keep one")
        # Only spaces beside a separator go: "1 64" must not turn into 164.
        fields[name] = re.sub(r" ?([xX\u00d7,:()\[\]]) ?", r"\1", _unquoted(value.strip(" ,;")))
    return fields


def _unquoted(text: str) -> str:
    text = text.strip()
    while len(text) > 1 and text[0] in _QUOTES and text[-1] in _QUOTES:
        text = text[1:-1].strip()
    return text


def _lines(file: TextIO) -> Iterator[tuple[int, str]]:
    """Each line that says something, with the number at which it starts."""
    start, joined = 0, ""
    # With a bound on each read, a file without line breaks is refused and not loaded.
    for number, raw in enumerate(iter(functools.partial(file.readline, LONGEST_LINE + 2), ""), 1):
        start = start if joined else number
        if len(joined) + len(raw.rstrip("\n")) > LONGEST_LINE:
            yield start, joined + raw
            return
        # Files that were joined have a byte-order mark in the middle.
        line = re.sub(r"(^|\s)#.*", "", raw.lstrip("\ufeff")).strip()
        joined += line.removesuffix("\\")
        if joined and not line.endswith("\\"):
            yield start, joined
            joined = ""
    if joined:
        yield start, joined

"""What Find learned about one config of one solver."""

import json
import math
from typing import Any, Self

import attrs
from attrs.validators import ge, in_, instance_of, lt, max_len, min_len, optional

from kernelry.problems import Problem
from kernelry.solvers import Context

_LONGEST_TEXT = 10_000
_MOST_BRACKETS = 100

_TEXT: list[Any] = [instance_of(str), max_len(_LONGEST_TEXT)]
_NAME: list[Any] = [*_TEXT, min_len(1)]
_COUNT: list[Any] = [instance_of(int), ge(0), lt(2**31)]
_SECONDS: list[Any] = [instance_of((int, float)), ge(0), lt(1e9)]


def _canonical(text: str) -> str:
    if len(text) > _LONGEST_TEXT or text.count("[") + text.count("{") > _MOST_BRACKETS:
        raise ValueError("'config' is too long or too deeply nested")
    if not isinstance(values := json.loads(text), dict):
        raise ValueError(f"'config' must be a JSON object, got {text}")
    return json.dumps(values, sort_keys=True, allow_nan=False)


@attrs.frozen(order=True)
class Key:
    """The circumstances in which times can be compared."""

    problem: str = attrs.field(validator=_NAME)
    device: str = attrs.field(validator=_NAME)
    threads: int = attrs.field(validator=[*_COUNT, ge(1)])

    @classmethod
    def of(cls, problem: Problem, context: Context) -> Self:
        return cls(problem.key, context.device.identity, context.threads)


@attrs.frozen
class Record:
    """Validated as it is built, since a record may come from any file."""

    key: Key
    solver: str = attrs.field(validator=_NAME)
    version: int = attrs.field(validator=_COUNT)

    config: str = attrs.field(converter=_canonical)
    """A JSON object, as `format_config` writes it."""

    status: str = attrs.field(validator=in_(("timed", "dropped", "failed")))
    """A dropped config was hopeless: its times are rough, or missing if it never ran."""

    seconds: float | None = attrs.field(validator=optional(_SECONDS))
    """Of a whole call, which packs the constants too."""

    prepared_seconds: float | None = attrs.field(validator=optional(_SECONDS))
    """Of a call with the constants already packed."""

    searched: bool = attrs.field(converter=attrs.converters.to_bool)
    """Whether a search of this solver's configs ran to its end."""

    note: str = attrs.field(validator=_TEXT)

    @property
    def group(self) -> tuple[Key, str, int]:
        """Records of one group are written, and replaced, together."""
        return self.key, self.solver, self.version

    def time(self, prepared: bool) -> float:
        """The seconds for one use; infinity if there are none."""
        seconds = self.prepared_seconds if prepared else self.seconds
        return math.inf if seconds is None else seconds

    def fields(self) -> dict[str, Any]:
        """Flat, as in a row of the database."""
        own = attrs.asdict(self)
        return own.pop("key") | own

    @classmethod
    def from_fields(cls, problem: str, device: str, threads: int, **own: Any) -> Self:
        """Raises ValueError or TypeError if they make no record."""
        return cls(Key(problem, device, threads), **own)


FIELDS = (*attrs.fields_dict(Key), *list(attrs.fields_dict(Record))[1:])
"""The names in `Record.fields`."""

"""A "no" that says why."""

from typing import Any, Literal

import attrs


@attrs.frozen
class Refusal:
    """Falsy, so that `require(...) and other_check(...)` yields the first reason."""

    reason: str

    def __bool__(self) -> Literal[False]:
        return False

    def __str__(self) -> str:
        return self.reason


Verdict = Literal[True] | Refusal


def require(subject: Any, **needs: Any) -> Verdict:
    """Accept if each named attribute has the value given; else name the first that differs."""
    for name, wanted in needs.items():
        if (found := getattr(subject, name)) != wanted:
            return Refusal(f"needs {name}={wanted}, got {found}")
    return True

"""Bounded stores of planned calls, which are forgotten when what they rest on changes."""

import weakref
from collections.abc import Hashable
from typing import Any

_LIMIT = 1024


class Memo(dict[Hashable, Any]):
    """A plain dict to read, since that is on every call's path."""

    def __init__(self) -> None:
        _memos[id(self)] = self

    def remember(self, key: Hashable, value: Any) -> None:
        if len(self) >= _LIMIT:
            for oldest in list(self)[: _LIMIT // 4]:
                self.pop(oldest, None)
        self[key] = value


_memos: weakref.WeakValueDictionary[int, Memo] = weakref.WeakValueDictionary()


def forget_plans() -> None:
    """Make every call plan again: the thread count, the database or the registry has changed."""
    for reference in _memos.valuerefs():
        if memo := reference():
            memo.clear()


def frozen(argument: Any) -> Hashable:
    """An argument as part of a key. It need not be valid: planning checks it, on a miss."""
    kind = type(argument)
    if kind is int or kind is str or argument is None:
        return argument
    if kind is tuple or kind is list:
        return tuple(map(frozen, argument))
    if hasattr(argument, "tolist"):  # NumPy's or torch's, whose repr may be abridged
        return frozen(argument.tolist())
    return kind.__name__, repr(argument)  # Not the value itself, or 1.0 would pass for 1.

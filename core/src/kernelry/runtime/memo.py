"""Bounded stores of planned calls, which are forgotten when what they rest on changes."""

import pickle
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


def fingerprint(*arguments: Any) -> Hashable:
    """Arguments as part of a key. They need not be valid: planning checks them, on a miss.

    Unlike the values themselves, this takes lists and arrays, and never lets 1.0 pass for 1.
    """
    try:
        return pickle.dumps(arguments)
    except (pickle.PicklingError, TypeError, AttributeError):
        return object()

"""Runs checks in a forked process, so that a crash or a hang is a finding like any other."""

import faulthandler
import multiprocessing
import resource
import signal
from collections.abc import Callable, Iterator, Sequence
from multiprocessing.connection import Connection
from typing import TypeVar

Item = TypeVar("Item")

_PATIENCE_SECONDS = 120


def isolated(check: Callable[[Item], str | None], items: Sequence[Item]) -> Iterator[str | None]:
    """Like `map`. An item that ends the process gets the cause as its result; the rest go on."""
    fork, done = multiprocessing.get_context("fork"), 0
    while done < len(items):
        results, sender = fork.Pipe(duplex=False)
        child = fork.Process(target=_work, args=(check, items[done:], sender))
        child.start()
        sender.close()
        try:
            while done < len(items):
                done += 1
                if not results.poll(_PATIENCE_SECONDS):
                    yield f"it did not finish in {_PATIENCE_SECONDS} s"
                    break
                yield results.recv()
        except EOFError:
            child.join()
            yield f"it crashed the process ({_cause(child.exitcode or 0)})"
        finally:
            child.kill()
            child.join()
            results.close()


def _work(check: Callable[[Item], str | None], items: Sequence[Item], sender: Connection) -> None:
    faulthandler.disable()
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    for item in items:
        sender.send(check(item))


def _cause(status: int) -> str:
    if status == -signal.SIGSEGV:
        return "SIGSEGV: it read or wrote outside an array"
    return signal.Signals(-status).name if status < 0 else f"exit status {status}"

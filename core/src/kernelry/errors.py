"""The errors and the warning that kernelry raises on purpose."""

import warnings


class KernelryError(Exception):
    """A failure whose message is meant for the user, with no traceback needed."""


class ArgumentError(KernelryError, ValueError):
    """An argument's value cannot be used."""


class ArgumentTypeError(KernelryError, TypeError):
    """An argument's type, element type or device cannot be used."""


class KernelryWarning(UserWarning):
    """Something is amiss (a plugin, the cache, the database), but the result is right."""


_warned: set[str] = set()


def warn_once(topic: str, message: str) -> None:
    """Warn about each topic once in a process, however often it comes up."""
    if topic not in _warned:
        _warned.add(topic)
        warnings.warn(message, KernelryWarning, stacklevel=2)

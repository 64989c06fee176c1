"""Everything that kernelry reads from the environment."""

import logging
import os
from pathlib import Path

import platformdirs

from kernelry.errors import ArgumentError

FIND_MODES = ("fast", "find", "tune")

log = logging.getLogger("kernelry")
if os.environ.get("KERNELRY_LOG", "0") not in ("", "0"):
    log.setLevel(logging.INFO)
    log.addHandler(logging.StreamHandler())


def _home() -> Path | None:
    home = os.environ.get("KERNELRY_HOME")
    return Path(home).expanduser().absolute() if home else None


def data_folder() -> Path:
    """Where the tuning database is kept."""
    return _home() or platformdirs.user_data_path("kernelry")


def cache_folder() -> Path:
    """Where machine code is kept."""
    return (_home() or platformdirs.user_cache_path("kernelry")) / "kernels"


def find_mode() -> str:
    """What a call does when the database has no record of its problem."""
    mode = os.environ.get("KERNELRY_FIND_MODE") or "fast"
    if mode.lower() not in FIND_MODES:
        raise ArgumentError(f"KERNELRY_FIND_MODE={mode!r}: use one of {', '.join(FIND_MODES)}")
    return mode.lower()


def thread_count() -> int | None:
    """The number of threads that the user asked for, if any."""
    text = os.environ.get("KERNELRY_NUM_THREADS")
    if not text:
        return None
    if not text.strip().isdecimal() or int(text) < 1:
        raise ArgumentError(f"KERNELRY_NUM_THREADS={text!r}: use a whole number from 1 up")
    return int(text)


def target_name() -> str:
    """The instruction set to compile for."""
    return os.environ.get("KERNELRY_TARGET") or "native"

"""Machine code on disk. It is disposable: whatever goes wrong here, the kernel is compiled anew."""

import hashlib
import os
import stat
import tempfile
from pathlib import Path

from kernelry import settings
from kernelry.errors import warn_once

_CHECKSUM_BYTES = 32


def private_folder() -> Path:
    """The cache's folder, or an OSError. Code that others could have written is never loaded."""
    folder = settings.cache_folder()
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    status = folder.stat()
    if status.st_uid != os.getuid() or status.st_mode & (stat.S_IWGRP | stat.S_IWOTH):
        raise PermissionError(f"other users can write to {folder}; own it, and chmod 700 it")
    return folder


def _checksum(key: str, code: bytes) -> bytes:
    return hashlib.sha256(key.encode() + code).digest()


def _warn(error: Exception) -> None:
    warn_once("storage", f"kernels cannot be cached, so each process compiles them again: {error}")


def read(key: str) -> bytes | None:
    try:
        content = (private_folder() / key).read_bytes()
    except FileNotFoundError:
        return None
    except (OSError, RuntimeError) as error:  # pathlib raises the latter without a home.
        _warn(error)
        return None
    checksum, code = content[:_CHECKSUM_BYTES], content[_CHECKSUM_BYTES:]
    return code if checksum == _checksum(key, code) else None


def write(key: str, code: bytes) -> None:
    try:
        folder = private_folder()
        with tempfile.TemporaryDirectory(dir=folder, prefix=".writing-") as scratch:
            draft = Path(scratch, key)
            draft.write_bytes(_checksum(key, code) + code)
            draft.replace(folder / key)
    except (OSError, RuntimeError) as error:
        _warn(error)

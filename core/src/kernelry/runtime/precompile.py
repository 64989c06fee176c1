"""Compiles kernels in several processes, since Numba compiles under one lock.

The helpers only fill the cache. Whatever they fail at is compiled, and reported, when it is needed.
"""

import contextlib
import os
import pickle
import subprocess
import sys
import tempfile
from collections.abc import Iterable

from kernelry.runtime import code_cache, machine_code
from kernelry.runtime.machine_code import Build
from kernelry.runtime.threads import usable_cores

_KERNELS_PER_PROCESS = 2  # Starting one costs about as much as compiling that many.
_MOST_PROCESSES = 16


def precompile(builds: Iterable[Build]) -> None:
    missing = []
    for build in dict.fromkeys(builds):
        with contextlib.suppress(ImportError):
            missing += [] if machine_code.is_ready(build) else [build]
    count = min(usable_cores(), len(missing) // _KERNELS_PER_PROCESS, _MOST_PROCESSES)
    if count < 2:
        return
    with contextlib.ExitStack() as stack, contextlib.suppress(OSError, RuntimeError):
        code_cache.private_folder()
        helpers = [stack.enter_context(_start(missing[at::count])) for at in range(1, count)]
        for helper in helpers:
            stack.callback(helper.kill)
        _compile(missing[::count])
        for helper in helpers:
            helper.wait()


def _start(builds: list[Build]) -> subprocess.Popen[bytes]:
    # Not multiprocessing: it would import the user's script again, or fork beside threads.
    with tempfile.TemporaryFile() as orders:
        pickle.dump(builds, orders)
        orders.seek(0)
        return subprocess.Popen(
            [sys.executable, "-P", "-m", __name__],
            stdin=orders,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            env=os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)},
        )


def _compile(builds: list[Build]) -> None:
    for build in builds:
        with contextlib.suppress(Exception):
            machine_code.address(build)


if __name__ == "__main__":
    _compile(pickle.load(sys.stdin.buffer))

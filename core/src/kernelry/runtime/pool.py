"""The thread pool: Python threads that live in a native loop, or PyTorch's where it is loaded."""

import ctypes
import os
import sys
import threading
from pathlib import Path

from kernelry.runtime import machine_code, records
from kernelry.runtime.machine_code import Build
from kernelry.runtime.records import LINE, Seat
from kernelry.runtime.threads import MOST_THREADS
from kernelry.runtime.workspace import round_up
from kernelry.solvers import Kernel

Entry = ctypes.CFUNCTYPE(ctypes.c_int64, ctypes.c_int64, ctypes.c_int64, ctypes.c_int64)
"""A kernel as Python calls it, with the GIL released."""

RUN = Build(Kernel("kernelry.runtime.dispatch:run_kernel"))
SHARE = Build(Kernel("kernelry.runtime.dispatch:share_kernel"))
SERVE = Build(Kernel("kernelry.runtime.dispatch:serve_kernel"))

_FORKED_WITHOUT_EXEC = 0x40  # among the flags in /proc/self/stat


def _symbol(library: ctypes.CDLL, name: str) -> int:
    return ctypes.cast(getattr(library, name), ctypes.c_void_p).value or 0


def _python(name: str, *arguments: int) -> int:
    function = ctypes.PYFUNCTYPE(ctypes.c_int64, *[ctypes.c_int64] * len(arguments))
    return function(_symbol(ctypes.pythonapi, name))(*arguments)


def _torch_openmp() -> ctypes.CDLL | None:
    """PyTorch's idle threads spin for long, so that threads of our own would find no free core."""
    if "torch" not in sys.modules:
        return None
    try:
        flags = int(Path("/proc/self/stat").read_bytes().rpartition(b")")[2].split()[6])
        # In a forked child, OpenMP waits for ever for the threads of the parent.
        return None if flags & _FORKED_WITHOUT_EXEC else ctypes.CDLL("libgomp.so.1", os.RTLD_NOLOAD)
    except OSError:
        return None


class Pool:
    def __init__(self) -> None:
        # Never freed, and so not a Python object: workers read it while the interpreter exits.
        words = LINE * MOST_THREADS
        self.address = round_up(_python("PyMem_RawCalloc", words + LINE, 8), 8 * LINE)
        self._words = (ctypes.c_int64 * words).from_address(self.address)
        self._reset()
        os.register_at_fork(after_in_child=self._reset)

    def _reset(self) -> None:
        ctypes.memset(self.address, 0, ctypes.sizeof(self._words))
        # Python's own locks are semaphores on every platform, and need no GIL.
        self._words[records.Pool.WAIT] = _symbol(ctypes.pythonapi, "PyThread_acquire_lock")
        self._words[records.Pool.SIGNAL] = _symbol(ctypes.pythonapi, "PyThread_release_lock")
        self._lock = threading.Lock()
        self.threads = 1
        """How many threads can work on a step, the caller included."""

    def provide(self, threads: int) -> None:
        """Have at least that many threads ready."""
        with self._lock:
            if not self._words[records.Pool.OPENMP_PARALLEL] and (openmp := _torch_openmp()):
                self._words[records.Pool.OPENMP_THREAD_NUMBER] = _symbol(
                    openmp, "omp_get_thread_num"
                )
                self._words[records.Pool.OPENMP_PARALLEL] = _symbol(openmp, "GOMP_parallel")
                self.threads = MOST_THREADS
            for thread in range(self.threads, threads):
                try:
                    self._start_worker(thread)
                except RuntimeError:  # No more threads are to be had; the others do their tasks.
                    break
            self.threads = max(self.threads, threads)

    def _start_worker(self, thread: int) -> None:
        semaphore = _python("PyThread_allocate_lock")
        _python("PyThread_acquire_lock", semaphore, 1)
        self._words[LINE * thread + Seat.SEMAPHORE] = semaphore
        threading.Thread(
            target=Entry(machine_code.address(SERVE)),
            args=(self.address, machine_code.address(SHARE), thread),
            name=f"kernelry-{thread}",
            daemon=True,
        ).start()
        self._words[records.Pool.WORKERS] = thread


pool = Pool()

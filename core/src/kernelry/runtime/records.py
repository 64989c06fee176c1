"""The int64 records through which Python and the native dispatcher talk: where each word is."""

from enum import IntEnum

LINE = 16
"""Words that different threads write lie this far apart: processors fetch cache lines in pairs."""

MOST_ARGUMENTS = 128

STACK_WORKSPACE = 16 << 10
"""The bytes that a run can have on its own stack."""


class Program(IntEnum):
    """A program's header. Its steps follow."""

    POOL = 0
    SHARE = 1  # the address of `share_kernel`
    STEP_COUNT = 2
    THREADS = 3
    COUNTER_WORDS = 4  # They follow the workspace's first LINE.
    PRIVATE_START = 5
    PRIVATE_STRIDE = 6
    SIZE = 7


class Step(IntEnum):
    FUNCTION = 0  # Zero hands the step to Python.
    TASKS = 1
    THREADS = 2
    NANOSECONDS = 3
    WORD_COUNT = 4
    WORDS = 5  # the address of (value, base) pairs: the condition first, then the arguments
    FLUSH = 6  # whether subnormal numbers count as zero
    SIZE = 7


class Base(IntEnum):
    """What is added to an argument's value when the step runs."""

    NOTHING = 0
    WORKSPACE = 1
    PRIVATE = 2
    ARRAYS = 3  # and up: the caller's arrays, in order


class Pool(IntEnum):
    """The pool's header. Each worker's seat follows, at LINE times its thread number."""

    BUSY = 0
    WORKERS = 1
    UNSHARED_NANOSECONDS = 2  # work that sleeping workers have missed
    WAIT = 3
    SIGNAL = 4
    OPENMP_PARALLEL = 5
    OPENMP_THREAD_NUMBER = 6


class Seat(IntEnum):
    MAIL = 0
    SEMAPHORE = 1


class Mail(IntEnum):
    """A worker's state. Any other value is the address of a job that it is offered."""

    IDLE = 0
    ASLEEP = 1
    WORKING = 2


class Job(IntEnum):
    """One step under way. Each thread's next task follows, at LINE times its number plus one."""

    PROGRAM = 0
    STEP = 1
    ARRAYS = 2
    WORKSPACE = 3
    THREADS = 4
    THREAD_NUMBER = 5  # a function that tells it, where the threads are OpenMP's

"""The native side of a run: walks a program's steps, and shares each one's tasks among threads.

The caller offers a job to each worker through its seat, works, and then takes back the offers that
nobody accepted. So a worker that is slow to wake delays nobody, and none can come late to a job.
"""

from kernelry.runtime.objects import Array, items_of, words
from kernelry.runtime.records import (
    LINE,
    MOST_ARGUMENTS,
    STACK_WORKSPACE,
    Base,
    Job,
    Mail,
    Pool,
    Program,
    Seat,
    Step,
)
from kernelry.runtime.target import Target
from kernelry.runtime.threads import MOST_THREADS
from kernelry.simd import (
    KernelFunction,
    Pointer,
    Value,
    Variable,
    branch,
    loop,
    loop_while,
    minimum,
    select,
    stack,
    staged,
    when,
)
from kernelry.simd.system import call, call_python, subnormals_as_zero, yield_core

_SPINS = 1000  # about 200 µs
_WAKING_NANOSECONDS = 100_000


def _resolve(job: Pointer, pair: Pointer, thread: Value | int) -> Value:
    """An argument's value in this run, on this thread."""
    program, base = words(job[Job.PROGRAM]), pair[1]
    private = program[Program.PRIVATE_START] + thread * program[Program.PRIVATE_STRIDE]
    workspace = job[Job.WORKSPACE] + select(base == Base.PRIVATE, private, 0)
    start = Variable(select(base == Base.NOTHING, 0, workspace))
    with when(base >= Base.ARRAYS):
        # The arrays come as the Python tuple itself: asking each for its address takes 1 µs.
        start.value = Array(items_of(job[Job.ARRAYS])[0][base - Base.ARRAYS]).address
    return start.value + pair[0]


def _first_task(step: Pointer, thread: Value, threads: Value) -> Value:
    return step[Step.TASKS] * thread // threads


def share_kernel(target: Target) -> KernelFunction:
    """One thread's part in a job: its own run of tasks, then what is left of the others'.

    So a thread meets the same data from step to step and call to call, unless one falls behind.
    """

    @staged
    def share(job_address: Value, given_thread: Value) -> None:
        job, number = words(job_address), Variable(given_thread)
        with when(job[Job.THREAD_NUMBER] != 0):
            number.value = call(job[Job.THREAD_NUMBER]) & 0xFFFFFFFF
        step, threads, thread = words(job[Job.STEP]), job[Job.THREADS], number.value
        with when(thread < threads), subnormals_as_zero(step[Step.FLUSH]):
            arguments, pairs = stack(MOST_ARGUMENTS, "int64"), words(step[Step.WORDS]) + 2
            for at in loop(step[Step.WORD_COUNT]):
                arguments[at] = _resolve(job, pairs + 2 * at, thread)
            for turn in loop(threads):
                owner = (thread + turn) % threads
                cursor, end = job + LINE * (owner + 1), _first_task(step, owner + 1, threads)
                for _ in loop_while(lambda: cursor.peek() < end):
                    task = cursor.atomic("add", 1)
                    with when(task < end):
                        call(step[Step.FUNCTION], arguments.address, task, thread)

    return lambda job, _, thread: share(job, thread)


def serve_kernel(target: Target) -> KernelFunction:
    """A worker's whole life: spin for a while, sleep, and take the jobs that it is offered."""

    @staged
    def serve(pool_address: Value, share: Value, thread: Value) -> None:
        pool = words(pool_address)
        seat, spins = pool + LINE * thread, Variable(0)
        mail = seat + Seat.MAIL
        for _ in loop_while(lambda: True):
            offer = mail.peek()
            spins.value += 1
            with when(offer > Mail.WORKING), when(mail.exchange_if(offer, Mail.WORKING)):
                call(share, offer, 0, thread)
                mail.atomic("xchg", Mail.IDLE)
                spins.value = 0
            with when(spins.value > _SPINS), when(mail.exchange_if(Mail.IDLE, Mail.ASLEEP)):
                call(pool[Pool.WAIT], seat[Seat.SEMAPHORE], 1)
                spins.value = 0
            yield_core()

    return lambda pool, share, thread: serve(pool, share, thread)


def _offer(pool: Pointer, job: Pointer, helpers: Value, nanoseconds: Value) -> None:
    # Waking costs tens of microseconds. Short steps add up, so that a loop of them gets help too.
    missed = pool[Pool.UNSHARED_NANOSECONDS] + nanoseconds
    wake = missed >= _WAKING_NANOSECONDS
    pool[Pool.UNSHARED_NANOSECONDS] = select(wake, 0, missed)
    for thread in loop(1, helpers + 1):
        seat = pool + LINE * thread
        mail = seat + Seat.MAIL
        with when(~mail.exchange_if(Mail.IDLE, job.address) & wake):
            mail.atomic("xchg", job.address)
            call(pool[Pool.SIGNAL], seat[Seat.SEMAPHORE])


def _withdraw(pool: Pointer, job: Pointer, helpers: Value) -> None:
    for thread in loop(1, helpers + 1):
        mail = pool + LINE * thread + Seat.MAIL
        mail.exchange_if(job.address, Mail.IDLE)
        for _ in loop_while(lambda: mail.peek() == Mail.WORKING):
            yield_core()


def _run_step(program: Pointer, step: Pointer, job: Pointer) -> None:
    pool, share = words(program[Program.POOL]), program[Program.SHARE]
    # If another caller has the pool, this one works alone: that cannot deadlock.
    threads = Variable(1)
    with when(step[Step.THREADS] > 1), when((pool + Pool.BUSY).exchange_if(0, 1)):
        threads.value = step[Step.THREADS]
    job[Job.THREADS], together = threads.value, threads.value > 1
    for thread in loop(threads.value):
        job[LINE * (thread + 1)] = _first_task(step, thread, threads.value)
    parallel = pool[Pool.OPENMP_PARALLEL]
    for borrowed in branch(together & (parallel != 0)):
        job[Job.THREAD_NUMBER] = pool[Pool.OPENMP_THREAD_NUMBER] if borrowed else 0
        if borrowed:  # Always the whole team: OpenMP ends the threads that a smaller one leaves.
            call(parallel, share, job.address, program[Program.THREADS], 0)
        else:
            helpers = minimum(threads.value - 1, pool[Pool.WORKERS])
            with when(together):
                _offer(pool, job, helpers, step[Step.NANOSECONDS])
            call(share, job.address, 0, 0)
            _withdraw(pool, job, helpers)
    with when(together):
        (pool + Pool.BUSY).atomic("xchg", 0)


def run_kernel(target: Target) -> KernelFunction:
    """Runs steps until one needs Python, and returns its index plus one; at the end, zero.

    The workspace's first word says where to go on, in the same way. Python calls it as
    `natives.run`.
    """

    def run(program_address: Value, arrays: Value, workspace_address: Value) -> Value:
        program, workspace = words(program_address), words(workspace_address)
        job = stack(LINE * (MOST_THREADS + 1), "int64")
        job[Job.PROGRAM], job[Job.ARRAYS] = program_address, arrays
        job[Job.WORKSPACE] = workspace_address
        fresh = workspace[0] == 0
        index, stopped = Variable(select(fresh, 0, workspace[0] - 1)), Variable(0)
        workspace[0] = 0
        for word in loop(select(fresh, program[Program.COUNTER_WORDS], 0)):
            workspace[LINE + word] = 0
        for _ in loop_while(
            lambda: (index.value < program[Program.STEP_COUNT]) & (stopped.value == 0)
        ):
            step = program + Program.SIZE + Step.SIZE * index.value
            job[Job.STEP] = step.address
            index.value += 1
            with when(words(_resolve(job, words(step[Step.WORDS]), 0))[0] != 0):
                for native in branch(step[Step.FUNCTION] != 0):
                    if native:
                        _run_step(program, step, job)
                    else:
                        stopped.value = index.value
        return stopped.value

    @staged
    def run_without_gil(arguments: Value, count: Value) -> Value:
        given = words(arguments)
        program, workspace = (call_python("PyLong_AsLongLong", given[at]) for at in (0, 1))
        own = stack(STACK_WORKSPACE // 8, "int64")
        own[0] = 0
        state = call_python("PyEval_SaveThread")
        stopped = run(program, given[count - 1], select(workspace == 0, own.address, workspace))
        call_python("PyEval_RestoreThread", state)
        return call_python("PyLong_FromLongLong", stopped)

    return lambda _, arguments, count: run_without_gil(arguments, count)

"""The thread pool as a guest in someone's process.

Some tests start a new process: where torch is loaded, its threads stand in for the pool's.
"""

import threading
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import kernelry as kr
from convolving import channels_last, normal
from toy_steps import affine, meet, operand, run


@pytest.mark.parametrize("threads", [1, 2, 5])
def test_all_threads_work_at_once(threads):
    arrived, numbers, _ = meet(threads)
    assert arrived == [threads] * threads
    assert sorted(numbers) == list(range(threads))


@pytest.mark.parametrize("threads", [1, 2, 3, 8])
@pytest.mark.parametrize("tasks", [0, 1, 2, 7, 5000])
def test_each_task_runs_once_and_each_step_after_the_last(tasks, threads):
    y = np.zeros(tasks, "f")
    buffer = operand("y", y)
    run([affine(buffer, buffer, scale=2, shift=1)] * 20, threads, y=y)
    assert y.tolist() == [2**20 - 1] * tasks


def test_python_goes_on_while_a_kernel_runs():
    arrived = np.zeros(1, np.int64)

    def join():
        while not arrived[0]:
            time.sleep(0.001)
        arrived[0] += 1

    threading.Thread(target=join, daemon=True).start()
    assert meet(1, arrived, guests=1)[0] == [2]


def test_the_callers_floating_point_mode_is_restored():
    x = np.full(4, 1e-40, "f")
    y = np.ones_like(x)
    run([affine(operand("x", x), operand("y", y))], threads=2, x=x, y=y)
    assert not y.view(np.int32).any()
    assert (x * 2).view(np.int32).all()


@pytest.mark.parametrize("layout", [np.ascontiguousarray, channels_last])
def test_many_python_threads_call_one_layer(layout):
    kr.set_num_threads(2)
    w = normal(64, 64, 3, 3)
    inputs = [layout(normal(1, 64, 28, 28 + seed % 2, seed=seed)) for seed in range(8)]
    inputs[0][0, 0, 5, 5] = np.nan  # One caller's fallback is not another's.
    expected = [kr.Conv(w, padding=1)(x).tobytes() for x in inputs]
    layer = kr.Conv(w, padding=1)  # It has no plan yet, so the threads race to make them.
    with ThreadPoolExecutor(8) as callers:
        found = callers.map(lambda x: {layer(x).tobytes() for _ in range(10)}, inputs)
        assert [results == {serial} for results, serial in zip(found, expected)] == [True] * 8


def test_a_forked_child_gets_the_same_result_and_threads_of_its_own(python):
    python("""
        import os, signal, kernelry as kr
        from convolving import normal
        from toy_steps import meet

        kr.set_num_threads(2)
        layer, x = kr.Conv(normal(64, 64, 3, 3)), normal(2, 64, 28, 28)
        expected = layer(x)
        if not os.fork():
            signal.alarm(60)
            os._exit(not ((layer(x) == expected).all() and meet(2)[0] == [2, 2]))
        assert os.wait()[1] == 0
        assert (layer(x) == expected).all()
    """)


def test_a_fork_while_another_thread_is_in_a_call(python):
    python("""
        import os, signal, time, numpy as np
        from concurrent.futures import ThreadPoolExecutor
        from toy_steps import meet

        arrived = np.zeros(1, np.int64)
        call = ThreadPoolExecutor().submit(meet, 2, arrived, guests=1)
        while arrived[0] < 2 and not call.done():
            time.sleep(0.001)
        if not os.fork():
            signal.alarm(60)
            os._exit(meet(2)[0] != [2, 2])
        arrived[0] += 1
        assert call.result()[0] == [3, 3]
        assert os.wait()[1] == 0
    """)


def test_idle_threads_sleep_and_wake_again(python):
    python("""
        import pathlib, threading, time
        from toy_steps import meet

        def state(thread):
            return pathlib.Path(f"/proc/self/task/{thread.native_id}/stat").read_text().split()[2]

        for _ in range(2):
            assert meet(3)[0] == [3, 3, 3]
            workers = [t for t in threading.enumerate() if t.name.startswith("kernelry")]
            assert len(workers) == 2
            while set(map(state, workers)) != {"S"}:  # or until the process is timed out
                time.sleep(0.01)
    """)


def test_the_interpreter_exits_cleanly_while_threads_spin(python):
    process = python("""
        import threading, time, numpy as np
        from toy_steps import meet

        arrived = np.zeros(1, np.int64)
        threading.Thread(target=meet, args=(3, arrived, 1), daemon=True).start()
        while arrived[0] < 3:
            time.sleep(0.001)
    """)
    assert process.stderr == ""

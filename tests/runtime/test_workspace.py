"""Scratch memory and plans: aligned, reused and bounded."""

import itertools

import numpy as np
import pytest

import kernelry as kr
from kernelry.runtime.memo import Memo, forget_plans
from kernelry.solvers import PythonStep, private, shared
from toy_steps import meet, run


def addresses(**buffers):
    found = []
    run(
        [PythonStep(lambda **arrays: found.extend(a.ctypes.data for a in arrays.values()), buffers)]
    )
    return found


def test_buffers_are_aligned_and_apart():
    found = addresses(a=shared("a", 17), b=shared("b", 17), c=private("c", 17))
    assert [address % 64 for address in found] == [0, 0, 0]
    assert min(np.diff(sorted(found))) >= 4 * 17


def test_each_thread_has_cache_lines_of_its_own():
    found = meet(3)[2]
    assert [address % 64 for address in found] == [0, 0, 0]
    assert all(abs(a - b) >= 128 for a, b in itertools.combinations(found, 2))


def test_one_run_after_another_reuses_the_memory():
    large = 3 << 20
    run([PythonStep(lambda a: a.fill(7), {"a": shared("a", large)})])
    found = []
    run([PythonStep(lambda b: found.append(b.min()), {"b": shared("b", large - 5)})])
    assert found == [7]


def test_a_run_inside_a_run_has_other_memory():
    found = []
    step = PythonStep(
        lambda a: found.extend([a.ctypes.data, *addresses(a=shared("a", 4))]), {"a": shared("a", 4)}
    )
    run([step])
    assert len(set(found)) == 2


def test_an_impossible_workspace_is_refused():
    with pytest.raises(kr.ArgumentError, match=r"the workspace needs .* GiB"):
        addresses(a=shared("a", 1 << 45))


def test_plans_are_bounded_and_can_be_forgotten():
    memo = Memo()
    for key in range(5000):
        memo.remember(key, key)
    assert len(memo) <= 1024
    assert 4999 in memo
    forget_plans()
    assert not memo

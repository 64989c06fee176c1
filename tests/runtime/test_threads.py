"""How many threads are used."""

import math

import pytest

import kernelry as kr
from kernelry.runtime.threads import cgroup_cores

V1 = "cpu,cpuacct/a/cpu.cfs_"


@pytest.mark.parametrize(
    ("membership", "files", "cores"),
    [
        ("0::/", {}, math.inf),
        ("0::/", {"cpu.max": "max 100000\n"}, math.inf),
        ("0::/a/b", {"a/b/cpu.max": "250000 100000\n"}, 2.5),
        ("0::/a/b", {"a/b/cpu.max": "400000 100000\n", "a/cpu.max": "50000 100000\n"}, 0.5),
        ("0::/seen/from/the/host", {"cpu.max": "200000 100000\n"}, 2),
        ("0::/a:b", {"a:b/cpu.max": "300000 100000\n"}, 3),
        ("4:cpu,cpuacct:/a", {f"{V1}quota_us": "300000\n", f"{V1}period_us": "100000\n"}, 3),
        ("4:cpu,cpuacct:/a", {f"{V1}quota_us": "-1\n", f"{V1}period_us": "100000\n"}, math.inf),
        ("3:cpuset:/a\n0::/", {"cpuset/a/cpu.max": "100000 100000\n"}, math.inf),
    ],
)
def test_cgroup_quotas(membership, files, cores, tmp_path):
    for name, text in files.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    assert cgroup_cores(membership, tmp_path) == cores


def test_affinity_is_respected(python):
    process = python("""
        import os
        import kernelry as kr
        kr.get_num_threads()
        os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])
        print(kr.get_num_threads())
    """)
    assert process.stdout == "1\n"


def test_the_function_overrides_the_environment(monkeypatch):
    monkeypatch.setenv("KERNELRY_NUM_THREADS", "7")
    assert kr.get_num_threads() == 7
    kr.set_num_threads(3)
    assert kr.get_num_threads() == 3


@pytest.mark.parametrize("text", ["0", "-1", "two", "1.5"])
def test_a_bad_count_in_the_environment_is_refused_and_can_be_overridden(text, monkeypatch):
    monkeypatch.setenv("KERNELRY_NUM_THREADS", text)
    with pytest.raises(kr.ArgumentError, match=f"KERNELRY_NUM_THREADS='{text}'"):
        kr.get_num_threads()
    kr.set_num_threads(2)
    assert kr.get_num_threads() == 2


@pytest.mark.parametrize("count", [0, -1, 1.5, None])
def test_a_bad_count_is_refused(count):
    with pytest.raises(kr.KernelryError, match=f"n={count}"):
        kr.set_num_threads(count)

"""How many threads the CPU's kernels use."""

import functools
import math
import os
from pathlib import Path

from kernelry import settings
from kernelry.problems.fields import whole_number
from kernelry.runtime.memo import forget_plans

MOST_THREADS = 256

_chosen: int | None = None


def _quota(folder: Path) -> float:
    """The cores that one cgroup may use, in version 2 or 1 of the interface."""
    for names in ["cpu.max"], ["cpu.cfs_quota_us", "cpu.cfs_period_us"]:
        try:
            quota, period = " ".join((folder / name).read_text() for name in names).split()
        except OSError:
            continue
        return math.inf if quota in ("max", "-1") else int(quota) / int(period)
    return math.inf


def cgroup_cores(membership: str, root: Path = Path("/sys/fs/cgroup")) -> float:
    """The tightest CPU quota of the groups that /proc/self/cgroup lists, and of their parents."""
    cores = math.inf
    for line in membership.splitlines():
        _, controllers, group = line.split(":", 2)
        if not controllers or "cpu" in controllers.split(","):
            leaf = Path(group.lstrip("/"))
            cores = min(cores, *(_quota(root / controllers / at) for at in (leaf, *leaf.parents)))
    return cores


@functools.cache
def _own_quota() -> float:
    membership = Path("/proc/self/cgroup")
    return cgroup_cores(membership.read_text()) if membership.exists() else math.inf


def usable_cores() -> int:
    """What affinity and cgroup quotas leave to this process."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return max(1, int(min(cores or 1, _own_quota())))


def get_num_threads() -> int:
    """What `set_num_threads` set, else KERNELRY_NUM_THREADS, else the usable cores; 256 at most."""
    return min(_chosen or settings.thread_count() or usable_cores(), MOST_THREADS)


def set_num_threads(n: int) -> None:
    """Use `n` threads from now on, in layers that exist already too."""
    global _chosen
    before, _chosen = _chosen, whole_number("n", n, 1)
    if _chosen != before:
        forget_plans()

"""The CPUs and memory that this job may use, which can be less than its host has."""

import math
import os
from contextlib import suppress
from pathlib import Path

_CGROUP = Path("/sys/fs/cgroup")
_THREAD_VARIABLES = ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS")


def usable_cpus() -> int:
    host = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    granted = _variable("SLURM_CPUS_PER_TASK") or _variable("SLURM_CPUS_ON_NODE")
    quota = _numbers("cpu.max") or _numbers("cpu/cpu.cfs_quota_us") + _numbers(
        "cpu/cpu.cfs_period_us"
    )
    share = math.ceil(quota[0] / quota[1]) if len(quota) == 2 else None
    return min(filter(None, (host, granted, share)), default=1)


def usable_memory_mb() -> int:
    host = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    granted_mb = _variable("SLURM_MEM_PER_NODE") or _variable("SLURM_MEM_PER_CPU") * usable_cpus()
    limits = _numbers("memory.max") + _numbers("memory/memory.limit_in_bytes")
    return min(filter(None, (host, granted_mb * 2**20, *limits))) // 2**20


def limit_threads(most: int) -> None:
    """For the numerical libraries, which size themselves by the host when they are imported."""
    for name in _THREAD_VARIABLES:
        os.environ[name] = str(min(most, _variable(name) or _variable("OMP_NUM_THREADS") or most))


def _variable(name: str) -> int:
    text = os.environ.get(name, "")
    return int(text) if text.isdecimal() else 0


def _numbers(control: str) -> list[int]:
    """From a control group's file, of version 2 or 1. No limit reads "max" or -1."""
    with suppress(OSError):
        return [int(word) for word in (_CGROUP / control).read_text().split() if word.isdecimal()]
    return []

"""How many cores and how much memory this process may use, containers' limits included."""

from __future__ import annotations

import functools
import math
import os
import re
from pathlib import Path


def _numbers(*paths: str) -> list[int]:
    try:
        return [int(word) for path in paths for word in Path("/sys/fs/cgroup", path).read_text().split()]
    except (OSError, ValueError):  # "max" is no limit
        return []


@functools.cache
def _quota() -> int | None:
    quota = _numbers("cpu.max") or _numbers("cpu/cpu.cfs_quota_us", "cpu/cpu.cfs_period_us")
    return math.ceil(quota[0] / quota[1]) if len(quota) == 2 and min(quota) > 0 else None


def cores() -> int:
    allowed = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    return min(allowed, _quota() or allowed)


def _field(path: str, name: str) -> int | None:
    try:
        found = re.search(rf"^{name}:?\s+(\d+)", Path(path).read_text(), re.MULTILINE)
    except OSError:
        return None
    return int(found[1]) if found else None


def available_memory() -> int:
    kilobytes = _field("/proc/meminfo", "MemAvailable")
    available = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") if kilobytes is None else kilobytes << 10
    for limit, statistics, used in (
        ("memory.max", "memory.stat", "anon"),
        ("memory/memory.limit_in_bytes", "memory/memory.stat", "total_rss"),
    ):
        for most in _numbers(limit):
            available = min(available, most - (_field(f"/sys/fs/cgroup/{statistics}", used) or 0))
    return available


def megabytes_from_environment(variable: str) -> int | None:
    value = os.environ.get(variable, "")
    return int(value) << 20 if value.isdecimal() else None

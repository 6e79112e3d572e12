"""How many cores and how much memory this process may use, containers' limits included."""

from __future__ import annotations

import functools
import math
import os
import re
from pathlib import Path, PurePosixPath

_MEMBERSHIP, _MOUNT = Path("/proc/self/cgroup"), Path("/sys/fs/cgroup")


def _text(path: Path) -> str:
    try:
        return path.read_text()
    except OSError:
        return ""


def _numbers(folder: Path, *names: str) -> list[int]:
    words = [word for name in names for word in _text(folder / name).split()]
    return list(map(int, words)) if all(map(str.isdecimal, words)) else []  # "max" and -1 are no limit


@functools.cache
def _control_groups(controller: str) -> list[Path]:
    """The folders of this process's cgroup and of all above it: Slurm and systemd set their limits on the way.

    A container may be told the host's path, and see only its own group, at the root.
    """
    folders = [_MOUNT, _MOUNT / controller]
    for line in _text(_MEMBERSHIP).splitlines():
        _, controllers, path = line.split(":", 2)
        if not controllers or controller in controllers.split(","):  # version 2 names none
            root, own = _MOUNT / controller if controllers else _MOUNT, PurePosixPath(path.lstrip("/"))
            folders += [root / each for each in (own, *own.parents) if ".." not in own.parts]
    return [folder for folder in dict.fromkeys(folders) if folder.is_dir()]


@functools.cache
def _quota() -> int | None:
    quotas = [
        _numbers(group, "cpu.max") or _numbers(group, "cpu.cfs_quota_us", "cpu.cfs_period_us")
        for group in _control_groups("cpu")
    ]
    return min((math.ceil(quota[0] / quota[1]) for quota in quotas if len(quota) == 2 and min(quota)), default=None)


def cores() -> int:
    allowed = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    return min(allowed, _quota() or allowed)


def _container_cores() -> int:
    """Those of the whole cgroup, of which this process may be pinned to fewer."""
    counts = [os.cpu_count() or 1, _quota()]
    for group in _control_groups("cpuset"):
        listed = _text(group / "cpuset.cpus.effective") or _text(group / "cpuset.effective_cpus")
        counts.append(sum(int(high or low) - int(low) + 1 for low, high in re.findall(r"(\d+)(?:-(\d+))?", listed)))
    return min(filter(None, counts))


def cores_of_rank() -> int:
    """torchrun's processes on one machine divide the container's cores, unless each has been pinned to fewer."""
    local = os.environ.get("LOCAL_WORLD_SIZE", "")
    ranks = int(local) if local.isdecimal() else 1
    return min(cores(), max(_container_cores() // ranks, 1)) if ranks > 1 else cores()


def _field(path: Path, name: str) -> int | None:
    found = re.search(rf"^{name}:?\s+(\d+)", _text(path), re.MULTILINE)
    return int(found[1]) if found else None


def available_memory() -> int:
    kilobytes = _field(Path("/proc/meminfo"), "MemAvailable")
    available = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") if kilobytes is None else kilobytes << 10
    for group in _control_groups("memory"):
        for limit, used in (("memory.max", "anon"), ("memory.limit_in_bytes", "total_rss")):
            for most in _numbers(group, limit):
                available = min(available, most - (_field(group / "memory.stat", used) or 0))
    return available


def megabytes_from_environment(variable: str) -> int | None:
    value = os.environ.get(variable, "")
    return int(value) << 20 if value.isdecimal() else None

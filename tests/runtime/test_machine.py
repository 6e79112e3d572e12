"""The limits that control groups set, laid out as Docker, Slurm and systemd do."""

import os

import pytest

from mediaio._runtime import machine

GIB = 1 << 30


@pytest.fixture
def host(tmp_path, monkeypatch):
    """Pretends to be a host of 64 cores, with these lines in /proc/self/cgroup and files under /sys/fs/cgroup."""

    def forget():
        machine._control_groups.cache_clear()
        machine._quota.cache_clear()

    def lay_out(membership, files, affinity=64):
        (tmp_path / "cgroup").write_text(membership)
        for name, text in files.items():
            (path := tmp_path / "fs" / name).parent.mkdir(parents=True, exist_ok=True)
            path.write_text(f"{text}\n")
        monkeypatch.setattr(os, "sched_getaffinity", lambda _: set(range(affinity)))
        forget()

    monkeypatch.setattr(machine, "_MEMBERSHIP", tmp_path / "cgroup")
    monkeypatch.setattr(machine, "_MOUNT", tmp_path / "fs")
    monkeypatch.setattr(os, "cpu_count", lambda: 64)
    yield lay_out
    forget()


def test_the_least_limit_along_the_path_holds(host):
    host("0::/slurm/job_7/step_0/task_0\n", {
        "slurm/cpu.max": "3200000 100000", "slurm/job_7/cpu.max": "550000 100000",
        "slurm/job_7/step_0/task_0/cpu.max": "max 100000", "slurm/job_8/cpu.max": "100000 100000",
        "slurm/job_7/memory.max": GIB, "slurm/job_7/memory.stat": f"anon {GIB // 4}\nfile 99",
        "slurm/job_7/step_0/memory.max": "max", "slurm/job_7/step_0/task_0/memory.max": 2 * GIB,
    })  # fmt: skip
    assert (machine.cores(), machine.available_memory()) == (6, GIB * 3 // 4)


def test_version_1_has_a_path_for_each_controller(host):
    host("5:memory:/slurm/job_7\n3:cpu,cpuacct:/system.slice/a:b.service\n1:name=systemd:/x\n0::/\n", {
        "cpu/cpu.cfs_quota_us": -1, "cpu/cpu.cfs_period_us": 100_000,
        "cpu/system.slice/a:b.service/cpu.cfs_quota_us": 300_000,
        "cpu/system.slice/a:b.service/cpu.cfs_period_us": 100_000,
        "memory/memory.limit_in_bytes": 2**63 - 4096, "memory/slurm/memory.limit_in_bytes": GIB,
        "memory/slurm/memory.stat": f"rss 1\ntotal_rss {GIB // 2}",
    })  # fmt: skip
    assert (machine.cores(), machine.available_memory()) == (3, GIB // 2)


@pytest.mark.parametrize("membership", ["0::/\n", "0::/docker/abc\n", "0::/../other\n", ""])
def test_a_container_sees_its_own_group_at_the_root(host, membership):
    host(membership, {"cpu.max": "400000 100000", "../other/cpu.max": "100000 100000"})
    assert machine.cores() == 4


@pytest.mark.parametrize(("files", "affinity", "share"), [
    ({}, 64, 16), ({"job/cpu.max": "1600000 100000"}, 64, 4), ({"job/cpuset.cpus.effective": "0-5,8,32-36"}, 12, 3),
    ({}, 8, 8), ({"job/cpu.max": "200000 100000"}, 64, 1),
], ids=["host", "quota", "cpuset", "pinned", "few"])  # fmt: skip
def test_ranks_divide_the_containers_cores(host, monkeypatch, files, affinity, share):
    host("0::/job\n", files, affinity)
    monkeypatch.setenv("LOCAL_WORLD_SIZE", "4")
    assert machine.cores_of_rank() == share

"""Container limits, address-space limits and CPU affinity."""

import math
import subprocess
import sys

import pytest
from schatten._runtime import cgroups
from schatten._runtime.memory import require_memory

GIB = 2**30


@pytest.fixture
def mount_cgroups(tmp_path, monkeypatch):
    """Return a function that replaces this process's control groups by files in `tmp_path`."""

    def mount(membership, mounts, files):
        mount_lines = [
            f"30 20 0:30 {root} {tmp_path / name} rw shared:4 - {filesystem} cgroup {options}"
            for name, root, filesystem, options in mounts
        ]
        for name, text in {
            "cgroup": membership,
            "mountinfo": "\n".join(mount_lines),
            **files,
        }.items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_text(f"{text}\n")
        monkeypatch.setattr(cgroups, "_PROCESS_DIRECTORY", tmp_path)

    return mount


def test_lowest_v2_limit_among_ancestors_applies(mount_cgroups):
    files = {
        "unified/pod/cpu.max": "150000 100000",
        "unified/pod/memory.max": 4 * GIB,
        "unified/pod/memory.current": 3 * GIB,
        "unified/pod/memory.stat": f"anon 9\nactive_file {GIB // 4}\ninactive_file {GIB // 4}",
        "unified/pod/job/cpu.max": "max 100000",
        "unified/pod/job/memory.max": "max",
        "unified/pod/job/memory.current": GIB,
    }
    mount_cgroups("0::/pod/job", [("unified", "/", "cgroup2", "rw")], files)
    assert cgroups.get_cpu_quota() == 1.5
    assert cgroups.get_memory_headroom() == 1.5 * GIB
    with pytest.raises(MemoryError, match=r"2\.0 GiB, and 1\.5 GiB .* container"):
        require_memory(2 * GIB, "solve")


def test_v1_limits_apply_where_only_the_container_group_is_mounted(mount_cgroups):
    mounts = [
        ("cpu", "/docker/a", "cgroup", "rw,cpu,cpuacct"),
        ("memory", "/docker/a", "cgroup", "rw,memory"),
    ]
    files = {
        "cpu/cpu.cfs_quota_us": 300000,
        "cpu/cpu.cfs_period_us": 100000,
        "memory/memory.limit_in_bytes": 2 * GIB,
        "memory/memory.usage_in_bytes": 2 * GIB,
        "memory/memory.stat": f"inactive_file 0\ntotal_inactive_file {GIB}",
    }
    mount_cgroups("4:memory:/docker/a\n2:cpu,cpuacct:/docker/a\n1:cpuset:/", mounts, files)
    assert cgroups.get_cpu_quota() == 3
    assert cgroups.get_memory_headroom() == GIB


def test_system_without_cgroups_has_no_limit(tmp_path, monkeypatch):
    monkeypatch.setattr(cgroups, "_PROCESS_DIRECTORY", tmp_path)
    assert cgroups.get_cpu_quota() == cgroups.get_memory_headroom() == math.inf


LIMITED_SOLVE = """
import resource, numpy as np, psutil, schatten as st
limit = psutil.Process().memory_info().{usage} + 2**29
resource.setrlimit(resource.{resource}, (limit, limit))
st.solve(np.broadcast_to(1.0, (400, 400, 400)), "overlapped", 1)
"""


@pytest.mark.skipif(sys.platform != "linux", reason="requires Linux resource limits")
@pytest.mark.parametrize(
    ("resource", "usage", "flag"), [("RLIMIT_AS", "vms", "-v"), ("RLIMIT_DATA", "data", "-d")]
)
def test_solve_checks_resource_limit_before_allocating(resource, usage, flag):
    code = LIMITED_SOLVE.format(resource=resource, usage=usage)
    result = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    message = result.stderr.splitlines()[-1]
    assert message.startswith("MemoryError")
    assert message.endswith(f"(ulimit {flag})")
